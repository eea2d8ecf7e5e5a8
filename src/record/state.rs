//! The life cycle of a collector.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CollectorState {
    #[default]
    New,
    Running,
    Paused,
    Stopped,
    /// The collector was started in the parent process, and records nothing here.
    Inherited,
}

impl CollectorState {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Stopped => "stopped",
            Self::Inherited => "inherited",
        }
    }
}

/// A transition that the present state doesn't allow.
#[derive(Debug, PartialEq, Eq)]
pub enum StateError {
    AlreadyStarted,
    NotRunning,
}

impl fmt::Display for StateError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::AlreadyStarted => "this collector has already been started; make a new one",
            Self::NotRunning => "this collector isn't running",
        })
    }
}

/// New → running ⇄ paused → stopped. Each method takes `process`, a number that a fork changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateMachine {
    state: CollectorState,
    started_in: u64,
}

impl StateMachine {
    pub fn state(&self, process: u64) -> CollectorState {
        use CollectorState::*;
        match self.state {
            Running | Paused if process != self.started_in => Inherited,
            state => state,
        }
    }

    pub fn start(&mut self, process: u64) -> Result<(), StateError> {
        if self.state != CollectorState::New {
            return Err(StateError::AlreadyStarted);
        }
        (self.state, self.started_in) = (CollectorState::Running, process);
        Ok(())
    }

    /// The state, if the collector has started and not stopped.
    pub fn started(&self, process: u64) -> Result<CollectorState, StateError> {
        match self.state(process) {
            CollectorState::New | CollectorState::Stopped => Err(StateError::NotRunning),
            state => Ok(state),
        }
    }

    /// Pauses, resumes or stops a started collector. Returns the state that it was in.
    pub fn change(
        &mut self,
        process: u64,
        to: CollectorState,
    ) -> Result<CollectorState, StateError> {
        let before = self.started(process)?;
        self.state = to;
        Ok(before)
    }
}

#[cfg(test)]
mod tests {
    use super::CollectorState::*;
    use super::*;

    #[test]
    fn it_starts_once_and_stops_once() {
        let mut machine = StateMachine::default();
        assert_eq!(machine.change(1, Stopped), Err(StateError::NotRunning));
        assert_eq!(machine.start(1), Ok(()));
        assert_eq!(machine.change(1, Paused), Ok(Running));
        assert_eq!(machine.change(1, Stopped), Ok(Paused));
        assert_eq!(machine.change(1, Running), Err(StateError::NotRunning));
        assert_eq!(machine.start(1), Err(StateError::AlreadyStarted));
    }

    #[test]
    fn in_a_child_it_is_inherited_until_it_is_stopped() {
        let mut machine = StateMachine::default();
        assert_eq!(machine.state(2), New);
        machine.start(1).unwrap();
        for state in [Paused, Running, Stopped] {
            assert_eq!(machine.change(2, state), Ok(Inherited));
        }
        assert_eq!(machine.state(2), Stopped);
    }
}
