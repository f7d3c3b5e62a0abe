//! An async runtime that a caller who has none, or another, can wait on.

use futures::future::LocalBoxFuture;
use quorate_core::model::{Failure, Problem};
use tokio::runtime::{Builder, Runtime};

/// Unoptimised, an action needs more than the 2 MiB that a caller's thread may have.
const STACK: usize = 8 << 20;

/// Dropping it ends every task that it has started.
pub struct Worker(Option<Runtime>);

impl Worker {
    pub fn new() -> Result<Self, Failure> {
        let built = Builder::new_multi_thread().worker_threads(2).thread_stack_size(STACK).enable_all().build();
        built.map(Some).map(Self).map_err(cannot_start)
    }

    pub fn wait<T: Send, F: Future<Output = T>>(&self, work: impl FnOnce() -> F + Send) -> Result<T, Failure> {
        self.wait_boxed(Box::new(|| Box::pin(work())))
    }

    /// With boxes, the thread and the runtime are compiled once, and not for each command.
    fn wait_boxed<'a, T: Send>(
        &self,
        work: Box<dyn FnOnce() -> LocalBoxFuture<'a, T> + Send + 'a>,
    ) -> Result<T, Failure> {
        let runtime = self.0.as_ref().expect("only dropping takes it");
        on_a_large_stack(|| runtime.block_on(work()))
    }

    /// Returns when its tasks are gone, or are stuck in a call that cannot be called off.
    #[cfg(feature = "tui")]
    pub fn finish(mut self) {
        self.0.take().into_iter().for_each(|runtime| runtime.shutdown_timeout(std::time::Duration::from_secs(1)));
    }
}

impl Drop for Worker {
    /// A name lookup that hangs must not hold up the caller.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
        quorate_backends::kubernetes::wait_for_token_refresh();
    }
}

pub fn on_a_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Failure> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).map_err(cannot_start)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn cannot_start(error: std::io::Error) -> Failure {
    Failure::new(Problem::Unreachable, format!("cannot start: {error}"), "Check the limits on threads and open files.")
}
