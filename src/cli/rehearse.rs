//! `quorate etcd rehearse`: would this snapshot restore, and how long would it take?

use std::path::PathBuf;

use clap::Args;
use quorate_core::model::invalid;
use quorate_core::model::text::clean;

use super::wait::settle;
use super::{Exit, Stop, output, signals};
use crate::setup::{Global, Sources};

pub const ABOUT: &str = "Restore a snapshot into a scratch etcd on this machine, and with --ssh check the hosts";
pub const EXIT_CODES: &str = "Exit codes: 0 passed, 1 failed, 2 it could not begin.";

#[derive(Args)]
pub struct Arguments {
    file: PathBuf,
    /// The folder with etcd, and etcdutl or etcdctl [default: the PATH]
    #[arg(long, value_name = "FOLDER")]
    tools: Option<PathBuf>,
    #[command(flatten)]
    global: Global,
}

pub async fn run(Arguments { file, tools, global }: Arguments) -> Result<Exit, Stop> {
    let sources = Sources::new(global)?;
    let mut options = sources.cluster().await?;
    if options.hosts.is_empty() {
        options.cluster = Err(invalid("only the data is rehearsed", ""));
    } else {
        options.etcd = sources.etcd()?;
    }
    let (engine, _) = settle(&sources, options, drop).await?;
    let tools = tools.map(|folder| std::path::absolute(&folder).unwrap_or(folder));
    let signal = signals::any()?;
    // Dropping it stops the scratch etcd and removes its folder, which dying of the signal would not.
    let rehearsal = tokio::select! {
        rehearsal = engine.remote.rehearse(&file, tools.as_deref()) => rehearsal?,
        () = signal => {
            return Err(Stop(Exit::Critical, invalid("the rehearsal was cancelled", "Its scratch folder is gone.")));
        }
    };
    let steps = rehearsal.steps.iter().map(|step| {
        let mark = if step.passed { "✔" } else { "✖" };
        format!("{mark} {:10} {:5.1} s  {}\n", step.title, step.seconds, clean(&step.detail))
    });
    let text = format!("{}\nThe rehearsal {}.", steps.collect::<String>(), rehearsal.summary());
    output::answer(&sources, &rehearsal, text)?;
    Ok(if rehearsal.passed { Exit::Fine } else { Exit::Critical })
}
