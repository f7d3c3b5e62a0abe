//! Running actions as a script would, and cutting them off.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStderr, Stdio};

use quorate_core::model::Locking;
use serde_json::Value;

use super::{Running, User};

#[track_caller]
pub fn guard<'a>(plan: &'a Value, name: &str) -> &'a Value {
    let found = plan["guards"].as_array().unwrap().iter().find(|guard| guard["name"] == name);
    found.unwrap_or_else(|| panic!("no guard {name}: {plan:#}"))
}

/// The guards that do not pass, in the order of their names.
pub fn blockers(plan: &Value) -> Vec<&str> {
    let guards = plan["guards"].as_array().unwrap().iter().filter(|guard| guard["verdict"] != "pass");
    guards.map(|guard| guard["name"].as_str().unwrap()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Reads on to the line that holds `cue`.
#[track_caller]
pub fn until(lines: &mut impl Iterator<Item = std::io::Result<String>>, cue: &str) {
    let mut said = Vec::new();
    assert!(
        lines.map(Result::unwrap).inspect(|line| said.push(line.clone())).any(|line| line.contains(cue)),
        "no `{cue}`: {said:#?}"
    );
}

/// The text of a line that begins with a time.
fn progress(line: String) -> Option<String> {
    line.get(8..)?.strip_prefix("Z ").map(Into::into)
}

fn split(words: &str) -> Vec<String> {
    shell_words::split(words).unwrap()
}

impl User {
    /// `json` for a command line that is written as in a shell.
    #[track_caller]
    pub fn ask(&self, words: &str) -> (i32, Value) {
        self.json(&split(words).iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn plan(&self, words: &str) -> Value {
        let (code, plan) = self.ask(&format!("{words} --dry-run"));
        assert_eq!(code, i32::from(plan["blocked"] == true), "{plan:#}");
        plan
    }

    fn confirmed(&self, words: &str) -> String {
        // A step that hangs must fail its test in good time.
        let words = &format!("{words}{}", if words.contains("--step-timeout") { "" } else { " --step-timeout 60" });
        // Planning for pods opens tunnels, so there the word is taken from the cluster's name.
        match words.split(' ').find_map(|word| word.strip_prefix("data/")) {
            _ if words.contains("--confirm") => words.clone(),
            Some(name) => format!("{words} --confirm {name}"),
            None => format!("{words} --confirm {}", self.plan(words)["confirm"].as_str().unwrap()),
        }
    }

    /// Confirms the action with the word that its plan asks for. Returns the exit code too.
    #[track_caller]
    pub fn attempt(&self, words: &str) -> (i32, Value) {
        self.ask(&self.confirmed(words))
    }

    #[track_caller]
    pub fn act(&self, words: &str) -> Value {
        let (code, answer) = self.attempt(words);
        assert_eq!((code, &answer["outcome"]), (0, &"done".into()), "{answer:#}");
        answer
    }

    /// Starts the action, and returns its process with the lines of its progress.
    pub fn start(&self, words: &str) -> (Running, Lines<BufReader<ChildStderr>>) {
        let arguments = split(&self.confirmed(words));
        let mut command = self.command(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        (Running(child), lines)
    }

    /// Sends SIGKILL at the first line of progress, then at the second, and so on, and undoes each of those runs.
    pub fn undo_after_each_kill(&self, words: &str, mut check: impl FnMut()) {
        for lines_read in 0.. {
            let (process, lines) = self.start(words);
            let is_last = lines.map(Result::unwrap).filter_map(progress).nth(lines_read).is_none();
            drop(process);
            let (code, answer) = self.attempt("undo");
            assert!(code == 0 && ["done", "unneeded"].iter().any(|it| answer["outcome"] == *it), "{answer:#}");
            check();
            if is_last {
                return;
            }
        }
    }

    /// Sends SIGKILL before each write, during each wait and after each step, and resumes each time.
    /// Returns what the run had last said at each of its deaths.
    pub fn act_through_kills(&self, words: &str) -> Vec<String> {
        let (mut deaths, mut words) = (Vec::new(), self.confirmed(words));
        let resume = format!("resume {}", &words[words.find("--confirm").unwrap()..]);
        loop {
            let (mut process, lines) = self.start(&words);
            let said = lines.map(Result::unwrap).filter_map(progress);
            // The line about the lock comes before any write, so there would be nothing to resume.
            let mut said = said.filter(|line| !line.starts_with(&Locking::warning("")));
            let Some(line) = said.find(|line| !deaths.contains(line)) else {
                let result = std::io::read_to_string(process.0.stdout.take().unwrap()).unwrap();
                assert!(process.0.wait().unwrap().success(), "it did not finish after {deaths:#?}: {result}");
                return deaths;
            };
            drop(process);
            deaths.push(line);
            let journal = self.ask("journal").1;
            let run = journal["runs"].as_array().unwrap().last().unwrap();
            if run["state"] == "done" {
                return deaths;
            }
            assert_eq!((&run["state"], &run["unfinished"]), (&"interrupted".into(), &true.into()), "{run:#}");
            words.clone_from(&resume);
        }
    }
}
