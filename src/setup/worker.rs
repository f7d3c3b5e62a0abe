//! An async runtime that a caller who has none, or another, can wait on.

use std::sync::RwLock;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use quorate_core::model::{Failure, Problem};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::engine_stopped;

/// Unoptimised, an action needs more than the 2 MiB that a caller's thread may have.
const STACK: usize = 8 << 20;
const MAX_SHUTDOWN: Duration = Duration::from_secs(1);

/// Read-locked by each thread of `on_its_own_worker`.
static OWN_WORKERS: RwLock<()> = RwLock::new(());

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
    pub fn finish(mut self) {
        self.0.take().into_iter().for_each(|runtime| runtime.shutdown_timeout(MAX_SHUTDOWN));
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

/// Starts `work` now, on threads that nothing else shares, so it may block. Dropping the future ends it.
pub fn on_its_own_worker<T: Send + 'static>(
    work: impl FnOnce() -> LocalBoxFuture<'static, T> + Send + 'static,
) -> impl Future<Output = Result<T, Failure>> + Send + 'static {
    let (mut sender, outcome) = oneshot::channel();
    let started = std::thread::Builder::new().spawn(move || {
        let _running = OWN_WORKERS.read();
        // Many of these would starve a console or an API server on this machine. Elsewhere it is not for one thread.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
        let worker = match Worker::new() {
            Ok(worker) => worker,
            Err(failure) => return drop(sender.send(Err(failure))),
        };
        let ended = worker.wait(async || {
            tokio::select! {
                answer = work() => Ok(answer),
                () = sender.closed() => Err(engine_stopped()),
            }
        });
        drop(sender.send(ended.flatten()));
        worker.finish();
    });
    async move {
        started.map_err(cannot_start)?;
        outcome.await.map_err(|_| engine_stopped())?
    }
}

/// Call this before the process ends, so that no credential plugin or ssh of theirs is left running.
pub fn wait_for_own_workers() {
    let began = Instant::now();
    let is_running = || matches!(OWN_WORKERS.try_write(), Err(std::sync::TryLockError::WouldBlock));
    while is_running() && began.elapsed() < MAX_SHUTDOWN {
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn cannot_start(error: std::io::Error) -> Failure {
    Failure::new(Problem::Unreachable, format!("cannot start: {error}"), "Check the limits on threads and open files.")
}
