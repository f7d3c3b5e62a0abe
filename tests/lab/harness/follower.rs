//! `quorate logs --follow`, writing to a file.

use std::fs::File;

use super::{PATIENCE, Running, User, within};

pub struct Follower<'a> {
    _process: Running,
    user: &'a User,
}

impl<'a> Follower<'a> {
    pub fn start(user: &'a User, arguments: &[&str]) -> Self {
        let out = File::create(user.path("out")).unwrap();
        let mut command = user.command(&[&["logs", "--follow"], arguments].concat());
        Self { _process: Running(command.stderr(out.try_clone().unwrap()).stdout(out).spawn().unwrap()), user }
    }

    #[track_caller]
    pub fn until(&self, text: &str) -> String {
        within(PATIENCE, || {
            let out = std::fs::read_to_string(self.user.path("out")).unwrap();
            if out.contains(text) { Ok(out) } else { Err(format!("no `{text}` in:\n{out}")) }
        })
    }
}
