//! What a process has used, as Linux counts it.

use std::time::Duration;

use anyhow::{Context, Result};

/// `field` is `VmHWM` for the peak, or `VmRSS`.
pub fn mebibytes(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find(|line| line.starts_with(field)).context("the process has ended")?;
    Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()? / 1_024.0)
}

/// Of all its threads, in the kernel too.
fn processor_time(pid: u32) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let hundredths: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(Duration::from_millis(hundredths * 10))
}

/// The percent of a core that it uses from now on.
pub fn load(pid: u32, span: Duration) -> Result<f64> {
    let before = processor_time(pid)?;
    std::thread::sleep(span);
    Ok(100.0 * (processor_time(pid)? - before).div_duration_f64(span))
}
