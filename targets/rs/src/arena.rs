//! The adapter: it hands an example the lent server, and prints the evidence.

use std::env;

use crate::{Result, Server};

/// Outside the arena the example gets the user's own server.
pub fn with_server(example: impl FnOnce(&Server) -> Result<()>) -> Result<()> {
    let descriptor = env::var_os("LIBTMUX_ARENA_DESCRIPTOR").unwrap_or_default();
    if descriptor.is_empty() {
        return example(&Server::default());
    }
    let artifact = required("LIBTMUX_ARENA_ARTIFACT")?;
    let socket = required("LIBTMUX_SOCKET_PATH")?;
    let server = Server {
        program: Some(required("LIBTMUX_TMUX_BIN")?),
        socket: Some(socket.clone()),
    };
    // Ask first: on a dead socket, the example's new-session would start a server.
    let challenge = server.run(&["show-options", "-gv", "@libtmux_arena_challenge"])?;
    let pid: u32 = server.run(&["display-message", "-p", "#{pid}"])?.parse()?;
    example(&server)?;
    println!(
        r#"LIBTMUX_ARENA_EVIDENCE={{"schema":1,"artifact":{},"server_pid":{pid},"socket_path":{},"challenge":{}}}"#,
        json(&artifact),
        json(&socket),
        json(&challenge),
    );
    Ok(())
}

fn required(variable: &str) -> Result<String> {
    match env::var(variable) {
        Ok(value) if !value.is_empty() => Ok(value),
        _ => Err(format!("the arena is active, but {variable} is empty").into()),
    }
}

fn json(text: &str) -> String {
    let escape = |c| match c {
        '"' | '\\' | '\0'..='\x1f' => format!("\\u{:04x}", c as u32),
        _ => String::from(c),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
