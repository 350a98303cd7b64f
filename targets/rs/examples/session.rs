//! Create a session with two windows, and list them.

use tmuxdocs::{arena, Result};

fn main() -> Result<()> {
    arena::with_server(|server| {
        server.run(&["new-session", "-d", "-s", "work", "-n", "editor"])?;
        server.run(&["new-window", "-t", "work:", "-n", "logs"])?;
        let windows = server.run(&["list-windows", "-t", "work", "-F", "#{window_name}"])?;
        println!("{windows}");
        Ok(())
    })
}
