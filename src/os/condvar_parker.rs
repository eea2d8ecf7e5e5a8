//! `thread::park_timeout` for one thread, on macOS. That function waits on a dispatch semaphore
//! there, after which libdispatch refuses to work in any child that the program forks.

use crate::Nanos;
use crate::panic::lock;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// A forked child makes its own, since a thread that is now gone may hold the mutex.
#[derive(Default)]
struct Token {
    process: u32,
    is_given: Mutex<bool>,
    given: Condvar,
}

#[derive(Default)]
pub struct Parker(AtomicPtr<Token>);

impl Parker {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// May return early. None is for no limit.
    pub fn park(&self, limit: Option<Nanos>) {
        let (token, limit) = (
            self.token(),
            Duration::from_nanos(limit.unwrap_or(u64::MAX)),
        );
        let is_given = lock(&token.is_given);
        if let Ok((mut is_given, _)) = (token.given).wait_timeout_while(is_given, limit, |it| !*it)
        {
            *is_given = false;
        }
    }

    pub fn unpark(&self) {
        let token = self.token();
        *lock(&token.is_given) = true;
        token.given.notify_one();
    }

    fn token(&self) -> &'static Token {
        let process = std::process::id();
        loop {
            let seen = self.0.load(SeqCst);
            // SAFETY: the pointer is null or to a token, and tokens are never freed.
            if let Some(token) = unsafe { seen.as_ref() }.filter(|it| it.process == process) {
                return token;
            }
            let fresh = Box::into_raw(Box::new(Token {
                process,
                ..Token::default()
            }));
            let _ = self.0.compare_exchange(seen, fresh, SeqCst, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_park_ends_at_its_limit_or_with_an_unpark_from_before_or_during_it() {
        let parker = Parker::new();
        parker.park(Some(1000));
        parker.unpark();
        parker.park(None);
        assert!(!*lock(&parker.token().is_given));
        std::thread::scope(|scope| {
            scope.spawn(|| parker.unpark());
            parker.park(None);
        });
        assert!(!*lock(&parker.token().is_given));
    }
}
