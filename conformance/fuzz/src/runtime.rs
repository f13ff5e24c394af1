//! Runs the targets that are asynchronous.

/// Each input gets its own runtime, so no task or socket outlives it.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(future)
}
