# The arguments are a command of rustc. This gives it the marked copy of the crate, if the crate has a watched file.
# ARENA_RUST_MIRROR is a tree of links that stands for /, except that it holds the marked files.
crate= name= out=. extra= previous=
for word; do
    case $previous in
        --crate-name) name=$word ;;
        --out-dir) out=$word ;;
    esac
    case $previous/$word in
        -C/extra-filename=*) extra=${word#*=} ;;
        -o/*) ;;
        *.rs) [ -f "$word" ] && crate=$word ;;
    esac
    previous=$word
done
[ -n "$crate" ] || exec "$@"

folder=$(cd -P "$(dirname "$crate")" && pwd)
# This variable names the watched files below the crate's folder.
variable=ARENA_RUST_$(printf %s "$folder" | LC_ALL=C tr -c 'A-Za-z0-9' _)
eval "watched=\${$variable-}"
mirror=$ARENA_RUST_MIRROR$folder/
as_given=${crate%"${crate##*/}"}
if [ -n "$watched" ]; then
    for word; do
        shift
        [ "$word" != "$crate" ] || word=$mirror${crate##*/}
        set -- "$@" "$word"
    done
    set -- "$@" "--remap-path-prefix=$mirror=$as_given"
fi
"$@" || exit

# Cargo must go on looking at the real files, and must build again when other files are watched.
dependencies=$out/$name$extra.d
[ -n "$CARGO" ] && [ -f "$dependencies" ] || exit 0
{
    MIRROR=$ARENA_RUST_MIRROR awk '
        BEGIN { mirror = ENVIRON["MIRROR"]; gsub(/ /, "\\ ", mirror) }
        { while (mirror != "" && (at = index($0, mirror))) $0 = substr($0, 1, at - 1) substr($0, at + length(mirror)) }
        { print }' "$dependencies"
    echo "# env-dep:$variable${watched:+=$watched}"
} >"$dependencies.new"
mv "$dependencies.new" "$dependencies"
