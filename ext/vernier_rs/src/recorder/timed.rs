//! Wall and CPU mode. Each stretch between a start, a pause, a snapshot or a flush and the next is
//! one of the sampler's sessions.

use super::source::Source;
use super::weave::weave;
use crate::process::PinnedStacks;
use crate::sampler::{self, SessionId, Settings, ThreadFilter};
use crate::vm::thread::RubyThread;
use crate::vm::{gc, ractor};
use magnus::gc::Marker;
use magnus::{Error, Ruby};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::take;
use vernier_rs_core::record::{Recording, Throttling};
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{Nanos, os};

pub struct Timed {
    settings: Settings,
    /// For `threads: :current`: the threads to start or resume with. A session has its own copy.
    thread_filter: Option<RefCell<ThreadFilter>>,
    has_started: Cell<bool>,
    running: Cell<Option<SessionId>>,
    throttling: RefCell<Throttling>,
    /// Oldest first.
    unread: RefCell<VecDeque<SessionId>>,
    read: RefCell<Recording>,
}

impl Timed {
    pub fn new(settings: Settings, filters_threads: bool) -> Self {
        Self {
            settings,
            thread_filter: filters_threads.then(RefCell::default),
            has_started: Cell::default(),
            running: Cell::default(),
            throttling: RefCell::default(),
            unread: RefCell::default(),
            read: RefCell::default(),
        }
    }

    fn end_session(&self, ruby: &Ruby, next_stacks: Option<SharedStacks>) -> Nanos {
        let Some(session) = self.running.take() else {
            return os::now();
        };
        self.unread.borrow_mut().push_back(session);
        let (now, next) = sampler::stop(ruby, session, next_stacks);
        self.running.set(next);
        self.throttling.borrow_mut().end_span(now);
        now
    }
}

impl Source for Timed {
    fn prepare_start(&self, ruby: &Ruby) -> Result<(), Error> {
        if self.settings.allocation_interval > 0 {
            ractor::check_before_hooking(ruby)?;
        }
        // Threads that ended in a pause would stay pinned for as long as the collector.
        if let Some(filter) = &self.thread_filter {
            let mut living = ThreadFilter::default();
            RubyThread::each(ruby, |thread| {
                living.insert(thread.value());
                Ok(())
            })?;
            filter.borrow_mut().retain(|thread| living.contains(thread));
        }
        Ok(())
    }

    fn start(&self, ruby: &Ruby, stacks: SharedStacks) -> Result<Nanos, Error> {
        if !self.has_started.replace(true) {
            self.include(RubyThread::current(ruby));
        }
        let filter = self
            .thread_filter
            .as_ref()
            .map(|filter| filter.borrow().clone());
        let (session, now) = sampler::start(ruby, self.settings, stacks, filter)?;
        self.running.set(Some(session));
        self.throttling.borrow_mut().begin_span(now);
        Ok(now)
    }

    fn adopt_threads(&self, ruby: &Ruby) -> Result<(), Error> {
        sampler::adopt_all(ruby)
    }

    fn pause(&self, ruby: &Ruby) -> Nanos {
        if let (Some(filter), Some(session)) = (&self.thread_filter, self.running.get()) {
            sampler::with_thread_filter(session, |grown| filter.borrow_mut().extend(grown));
        }
        self.end_session(ruby, None)
    }

    fn checkpoint(&self, ruby: &Ruby, stacks: SharedStacks) -> Nanos {
        self.end_session(ruby, Some(stacks))
    }

    fn rotate(&self, ruby: &Ruby, stacks: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        let now = self.end_session(ruby, Some(stacks));
        let earlier = Self::new(self.settings, false);
        earlier.unread.swap(&self.unread);
        earlier.read.swap(&self.read);
        earlier.throttling.borrow_mut().spans = take(&mut self.throttling.borrow_mut().spans);
        Some((now, Box::new(earlier)))
    }

    fn read(&self, ruby: &Ruby, stacks: &PinnedStacks, is_last: bool) -> Result<Recording, Error> {
        loop {
            let Some(session) = self.unread.borrow().front().copied() else {
                break;
            };
            // If a trap is finishing the same session, only one of the two gets the recording.
            if let Some(recording) = sampler::finish(ruby, session)? {
                self.read.borrow_mut().absorb(recording);
            }
            self.unread.borrow_mut().retain(|&other| other != session);
        }
        let mut recording = if is_last {
            self.read.take()
        } else {
            self.read.borrow().copy()
        };
        if let Some(thread) = recording.threads.first_mut() {
            thread.spans.extend(&self.throttling.borrow().spans);
        }
        if self.settings.options.native_frames {
            weave(ruby, stacks, &mut recording.threads)?;
        }
        Ok(recording)
    }

    fn includes(&self, thread: RubyThread) -> bool {
        let has_it = |filter: &ThreadFilter| filter.contains(&thread.value());
        let Some(filter) = self
            .thread_filter
            .as_ref()
            .filter(|_| self.has_started.get())
        else {
            return true;
        };
        let in_session = |session| sampler::with_thread_filter(session, has_it);
        has_it(&filter.borrow()) || self.running.get().and_then(in_session) == Some(true)
    }

    fn include(&self, thread: RubyThread) {
        if let Some(filter) = &self.thread_filter {
            filter.borrow_mut().insert(thread.value());
            if let Some(session) = self.running.get() {
                sampler::include_thread(session, thread.value());
            }
        }
    }

    fn mark(&self, marker: &Marker) {
        if let Some(filter) = &self.thread_filter {
            let threads = Vec::from_iter(filter.borrow().iter().copied());
            gc::pin(marker, &threads);
        }
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        self.running
            .get()
            .into_iter()
            .chain(self.unread.take())
            .for_each(sampler::abandon);
    }
}
