// Command inspect parses Go files for the go-race lane. Its argument is a JSON list of paths. It prints the
// functions, comments and lint findings of those files and of the others in their folders.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

type function struct {
	Name   string `json:"name"`
	First  int    `json:"first"`
	Last   int    `json:"last"`
	Spawns bool   `json:"spawns"`
	Body   int    `json:"body"` // the offset just inside its brace
}

type spawn struct {
	First     int `json:"first"`
	Last      int `json:"last"`
	Statement int `json:"statement"` // the offset of the statement that holds it
}

type report struct {
	Error     string         `json:"error"`
	Clause    int            `json:"clause"` // the offset at which the package clause ends
	Main      int            `json:"main"`   // the offset just inside a program's main function, or 0
	Sites     []int          `json:"sites"`  // the offsets at which to perturb the schedule
	Functions []function     `json:"functions"`
	Spawns    []spawn        `json:"spawns"`
	Findings  []finding      `json:"findings"`
	Comments  map[int]string `json:"comments"`
}

var fset = token.NewFileSet()

func main() {
	if err := inspect(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func inspect(list string) error {
	var paths []string
	data, err := os.ReadFile(list)
	if err == nil {
		err = json.Unmarshal(data, &paths)
	}
	if err != nil {
		return err
	}
	reports, seen := map[string]*report{}, map[string]bool{}
	for _, path := range paths {
		if folder := filepath.Dir(path); !seen[folder] {
			seen[folder] = true
			if err := inspectFolder(folder, reports); err != nil {
				return err
			}
		}
	}
	// A file, since the answer for a large tree is more than a bounded pipe holds.
	if data, err = json.Marshal(reports); err != nil {
		return err
	}
	return os.WriteFile(list, data, 0o600)
}

func inspectFolder(folder string, reports map[string]*report) error {
	entries, err := os.ReadDir(folder)
	packages := map[string][]*ast.File{}
	for _, entry := range entries {
		if entry.IsDir() || !strings.HasSuffix(entry.Name(), ".go") {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if file, err := parser.ParseFile(fset, path, nil, parser.ParseComments); err != nil {
			reports[path] = &report{Error: err.Error()}
		} else {
			packages[file.Name.Name] = append(packages[file.Name.Name], file)
		}
	}
	idle := neverRun(packages)
	for name, files := range packages {
		info := resolve(name, files)
		stopped := stoppable(files, info)
		for _, file := range files {
			path := fset.File(file.Package).Name()
			reports[path] = &report{
				Clause:    at(file.Name.End()).Offset,
				Functions: functions(file, idle),
				Main:      mainBody(file),
				Sites:     sites(file),
				Findings:  lint(file, info, stopped),
				Spawns:    spawnStatements(file, idle),
				Comments:  comments(file),
			}
		}
	}
	return err
}

// resolve types what it can without building anything: the rules need only names and `outlines`.
func resolve(name string, files []*ast.File) *types.Info {
	info := &types.Info{Uses: map[*ast.Ident]types.Object{}, Defs: map[*ast.Ident]types.Object{}}
	config := types.Config{Importer: outlineImporter{}, Error: func(error) {}}
	config.Check(name, fset, files, info)
	return info
}

var outlines = map[string]string{
	"sync": `package sync
		type WaitGroup struct{}
		func (*WaitGroup) Add(int) {}
		func (*WaitGroup) Done() {}
		func (*WaitGroup) Go(func()) {}
		func (*WaitGroup) Wait() {}`,
	"time": `package time
		type Duration int64
		type Ticker struct{ C <-chan int }
		type Timer struct{ C <-chan int }
		func NewTicker(Duration) *Ticker { return nil }
		func NewTimer(Duration) *Timer { return nil }
		func Tick(Duration) <-chan int { return nil }`,
}

type outlineImporter struct{}

func (outlineImporter) Import(path string) (*types.Package, error) {
	outline, ok := outlines[path]
	if !ok {
		return nil, errors.New("not needed")
	}
	file, err := parser.ParseFile(fset, "", outline, 0)
	if err != nil {
		return nil, err
	}
	return new(types.Config).Check(path, fset, []*ast.File{file}, nil)
}

// functions lists what a test can enter. Importing a file runs its init, so that counts only if it has no other.
func functions(file *ast.File, idle map[ast.Node]bool) []function {
	found, inits := []function{}, []function{}
	add := func(to *[]function, name string, node ast.Node, body *ast.BlockStmt) {
		if body != nil && len(body.List) > 0 {
			first, last := at(node.Pos()).Line, at(node.End()).Line
			*to = append(*to, function{name, first, last, spawns(body), at(body.Lbrace).Offset + 1})
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if idle[node] {
			return false
		}
		switch node := node.(type) {
		case *ast.FuncDecl:
			switch name := node.Name.Name; {
			case node.Recv != nil:
				add(&found, "method "+name, node, node.Body)
			case name == "init":
				add(&inits, name, node, node.Body)
			case name != "_":
				add(&found, name, node, node.Body)
			}
		case *ast.FuncLit:
			add(&found, "a function literal", node, node.Body)
		default:
			return true
		}
		return false
	})
	if len(found) == 0 {
		return inits
	}
	return found
}

// neverRun finds what `go test` compiles and does not run: benchmarks, examples with no output comment, and
// the declarations of test files that only those use. It goes by name, and a method goes with its type.
func neverRun(packages map[string][]*ast.File) map[ast.Node]bool {
	declared := map[string][]ast.Node{}
	var running, skipped []string
	for _, files := range packages {
		for _, file := range files {
			if !strings.HasSuffix(fset.File(file.Package).Name(), "_test.go") {
				continue
			}
			checked := map[string]bool{}
			for _, example := range doc.Examples(file) {
				checked["Example"+example.Name] = example.Output != "" || example.EmptyOutput
			}
			for _, declaration := range file.Decls {
				for name, node := range namesOf(declaration) {
					declared[name] = append(declared[name], node)
					if runs, isExample := checked[name]; isExample && !runs || strings.HasPrefix(name, "Benchmark") {
						skipped = append(skipped, name)
					} else if runs || entryPoint.MatchString(name) {
						running = append(running, name)
					}
				}
			}
		}
	}
	idle := reachable(declared, skipped)
	for node := range reachable(declared, running) {
		delete(idle, node)
	}
	return idle
}

var entryPoint = regexp.MustCompile(`^(Test|Fuzz|init$)`)

func namesOf(declaration ast.Decl) map[string]ast.Node {
	names := map[string]ast.Node{}
	ast.Inspect(declaration, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			name := node.Name.Name
			if node.Recv != nil && len(node.Recv.List) > 0 {
				name = strings.Split(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"), "[")[0]
			}
			names[name] = node
		case *ast.TypeSpec:
			names[node.Name.Name] = node
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names[name.Name] = node
			}
		default:
			return true
		}
		return false
	})
	return names
}

func reachable(declared map[string][]ast.Node, names []string) map[ast.Node]bool {
	reached := map[ast.Node]bool{}
	for ; len(names) > 0; names = names[1:] {
		for _, declaration := range declared[names[0]] {
			if !reached[declaration] {
				reached[declaration] = true
				ast.Inspect(declaration, func(node ast.Node) bool {
					if name, ok := node.(*ast.Ident); ok {
						names = append(names, name.Name)
					}
					return true
				})
			}
		}
	}
	return reached
}

func mainBody(file *ast.File) int {
	for _, declaration := range file.Decls {
		main, ok := declaration.(*ast.FuncDecl)
		if ok && file.Name.Name == "main" && main.Name.Name == "main" && main.Recv == nil && main.Body != nil {
			return at(main.Body.Lbrace).Offset + 1
		}
	}
	return 0
}

// sites are the statements at which the order of goroutines can change the outcome: each that synchronises,
// the one after it, and the first of a function literal, which may be a goroutine's first.
func sites(file *ast.File) []int {
	found, firsts := []int{}, map[ast.Stmt]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		var block []ast.Stmt
		switch node := node.(type) {
		case *ast.FuncLit:
			if len(node.Body.List) > 0 {
				firsts[node.Body.List[0]] = true
			}
		case *ast.BlockStmt:
			block = node.List
		case *ast.CaseClause:
			block = node.Body
		case *ast.CommClause:
			block = node.Body
		}
		for index, statement := range block {
			switch statement.(type) {
			case *ast.CaseClause, *ast.CommClause:
			default:
				if firsts[statement] || synchronises(statement) || index > 0 && synchronises(block[index-1]) {
					found = append(found, at(statement.Pos()).Offset)
				}
			}
		}
		return true
	})
	return found
}

var synchronising = regexp.MustCompile(`^(close|(Try)?R?(Lock|Unlock)|Wait|Done|Signal|Broadcast|Do|Go|` +
	`(Add|Load|Store|Swap|CompareAndSwap)(U?[Ii]nt(32|64)|Pointer)?)$`)

// synchronises looks at the statement itself, and not into its blocks.
func synchronises(statement ast.Stmt) (found bool) {
	ast.Inspect(statement, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BlockStmt, *ast.DeferStmt:
			return false
		case *ast.GoStmt, *ast.SendStmt, *ast.SelectStmt:
			found = true
		case *ast.UnaryExpr:
			found = found || node.Op == token.ARROW
		case *ast.CallExpr:
			name := types.ExprString(node.Fun)
			found = found || synchronising.MatchString(name[strings.LastIndex(name, ".")+1:])
		}
		return !found
	})
	return found
}

func spawns(body *ast.BlockStmt) (found bool) {
	ast.Inspect(body, func(node ast.Node) bool {
		found = found || isSpawn(node)
		return !found
	})
	return found
}

// isSpawn knows a go statement, WaitGroup.Go, errgroup.Group.Go and time.AfterFunc.
func isSpawn(node ast.Node) bool {
	if call, ok := node.(*ast.CallExpr); ok {
		method, ok := call.Fun.(*ast.SelectorExpr)
		return ok && (method.Sel.Name == "Go" || method.Sel.Name == "AfterFunc")
	}
	_, ok := node.(*ast.GoStmt)
	return ok
}

// spawnStatements lists each spawn with the innermost statement of a block that holds it.
func spawnStatements(file *ast.File, idle map[ast.Node]bool) []spawn {
	found := []spawn{}
	var path []ast.Node
	ast.Inspect(file, func(node ast.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		if idle[node] {
			return false
		}
		path = append(path, node)
		for depth := len(path) - 1; depth > 0 && isSpawn(node); depth-- {
			if isInBlock(path[depth], path[depth-1]) {
				found = append(found, spawn{at(node.Pos()).Line, at(node.End()).Line, at(path[depth].Pos()).Offset})
				break
			}
		}
		return true
	})
	return found
}

// isInBlock says whether another statement can be written just before node.
func isInBlock(node, parent ast.Node) bool {
	switch node.(type) {
	case *ast.CaseClause, *ast.CommClause:
		return false
	}
	switch parent := parent.(type) {
	case *ast.CaseClause:
		return node.Pos() > parent.Colon
	case *ast.CommClause:
		return node.Pos() > parent.Colon
	}
	_, ok := parent.(*ast.BlockStmt)
	return ok
}

func comments(file *ast.File) map[int]string {
	byLine := map[int]string{}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			for offset, line := range strings.Split(comment.Text, "\n") {
				byLine[at(comment.Pos()).Line+offset] += line + "\n"
			}
		}
	}
	return byLine
}

// at ignores //line directives: a diff counts the file's own lines.
func at(pos token.Pos) token.Position { return fset.PositionFor(pos, false) }
