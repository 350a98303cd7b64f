//! The small tmux client that the examples document.

use std::process::{Command, Stdio};

pub mod arena;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How to reach a tmux server. The default is the user's own.
#[derive(Default)]
pub struct Server {
    pub program: Option<String>,
    pub socket: Option<String>,
}

impl Server {
    /// Sends one command, and returns what it printed.
    pub fn run(&self, command: &[&str]) -> Result<String> {
        let mut tmux = Command::new(self.program.as_deref().unwrap_or("tmux"));
        if let Some(socket) = &self.socket {
            tmux.args(["-S", socket]);
        }
        let output = tmux.args(command).stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("tmux {}: {}", command.join(" "), output.status).into());
        }
        Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
    }
}
