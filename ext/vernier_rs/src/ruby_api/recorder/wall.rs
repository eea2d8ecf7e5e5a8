//! Wall and CPU mode. Each stretch between a start, a pause, a snapshot or a flush and the next is a session.

use super::source::Source;
use super::weave::weave;
use crate::sampler::{self, SessionId, Settings, SharedStacks};
use crate::vm::ractor;
use magnus::rb_sys::AsRawValue;
use magnus::{Error, RArray, Ruby, Value};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use vernier_rs_core::profile::Recording;
use vernier_rs_core::{Nanos, os};

pub struct Wall {
    settings: Settings,
    stacks: RefCell<SharedStacks>,
    running: Cell<Option<SessionId>>,
    /// Oldest first.
    unread: RefCell<VecDeque<SessionId>>,
    read: RefCell<Recording>,
}

impl Wall {
    pub fn new(settings: Settings, stacks: SharedStacks) -> Self {
        Self {
            settings,
            stacks: stacks.into(),
            running: Cell::default(),
            unread: RefCell::default(),
            read: RefCell::default(),
        }
    }

    fn stacks(&self) -> SharedStacks {
        self.stacks.borrow().clone()
    }

    fn end_session(&self, ruby: &Ruby, next_stacks: Option<SharedStacks>) -> Nanos {
        let Some(session) = self.running.take() else {
            return os::now();
        };
        self.unread.borrow_mut().push_back(session);
        let (now, next) = sampler::stop(ruby, session, next_stacks);
        self.running.set(next);
        now
    }
}

impl Source for Wall {
    fn record(&self, ruby: &Ruby, threads: Option<RArray>) -> Result<Nanos, Error> {
        if self.settings.allocation_interval > 0 {
            ractor::check_before_hooking(ruby)?;
        }
        if self.running.get().is_some() {
            return Ok(os::now());
        }
        let family = || Some(threads?.into_iter().map(AsRawValue::as_raw).collect());
        let (session, now) = sampler::start(ruby, self.settings, self.stacks(), family)?;
        self.running.set(Some(session));
        Ok(now)
    }

    fn covers(&self, thread: Value) -> bool {
        self.running
            .get()
            .is_some_and(|session| sampler::covers(session, thread.as_raw()))
    }

    fn pause(&self, ruby: &Ruby) -> Nanos {
        self.end_session(ruby, None)
    }

    fn cut(&self, ruby: &Ruby) -> Nanos {
        self.end_session(ruby, Some(self.stacks()))
    }

    fn split(&self, ruby: &Ruby, stacks: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        let now = self.end_session(ruby, Some(stacks.clone()));
        let earlier = Self::new(self.settings, self.stacks.replace(stacks));
        earlier.unread.swap(&self.unread);
        earlier.read.swap(&self.read);
        Some((now, Box::new(earlier)))
    }

    fn read(&self, ruby: &Ruby, is_last: bool) -> Result<Recording, Error> {
        loop {
            let Some(session) = self.unread.borrow().front().copied() else {
                break;
            };
            // If another thread is at it too, just one of the two gets the recording.
            if let Some(recording) = sampler::finish(ruby, session)? {
                self.read.borrow_mut().absorb(recording);
            }
            self.unread.borrow_mut().retain(|&other| other != session);
        }
        let mut recording = if is_last {
            self.read.take()
        } else {
            self.read.borrow().clone()
        };
        if self.settings.options.native_frames {
            weave(ruby, &self.stacks(), &mut recording.threads)?;
        }
        Ok(recording)
    }
}

impl Drop for Wall {
    fn drop(&mut self) {
        self.running
            .get()
            .into_iter()
            .chain(self.unread.take())
            .for_each(sampler::abandon);
    }
}
