//! Type a command into a pane, and read what it printed.

use tmuxdocs::{arena, Result};

fn main() -> Result<()> {
    arena::with_server(|server| {
        // region: example
        let line = r#"echo "answer: $((6 * 7))"; tmux wait-for -S done"#;
        server.run(&["new-session", "-d", "-s", "sums"])?;
        server.run(&["send-keys", "-t", "sums", line, "Enter"])?;
        server.run(&["wait-for", "done"])?;
        println!("{}", server.run(&["capture-pane", "-p", "-t", "sums"])?);
        // endregion
        Ok(())
    })
}
