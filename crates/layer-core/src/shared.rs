use std::{
    fmt,
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

const LANES: usize = 32;

/// A layer's settings, for a layer whose futures must hold on to them.
///
/// Cloning one `Arc` for each request makes all threads fight over its counter. A [`Lease`] counts on
/// a counter of its thread's own.
pub struct Shared<T>(Arc<[Lease<T>; LANES]>);

/// Keeps the value of a [`Shared`] alive.
pub struct Lease<T>(Arc<Lane<T>>);

/// Aligned, so that no two counters share a cache line.
#[repr(align(128))]
struct Lane<T>(Arc<T>);

impl<T> Shared<T> {
    /// Shares `value`.
    pub fn new(value: T) -> Self {
        let value = Arc::new(value);
        Self(Arc::new(std::array::from_fn(|_| Lease(Arc::new(Lane(value.clone()))))))
    }

    /// A hold on the value, for one request.
    #[inline]
    pub fn lease(&self) -> Lease<T> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static LANE: usize = THREADS.fetch_add(1, Relaxed));
        Lease(self.0[LANE.with(|lane| lane % LANES)].0.clone())
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0[0]
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_lives_until_the_last_lease_of_any_thread() {
        let value = Arc::new(7);
        let shared = Shared::new(value.clone());
        let lease = std::thread::spawn(move || shared.lease()).join().unwrap();
        assert_eq!((**lease, Arc::strong_count(&value)), (7, 2));
        drop(lease);
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
