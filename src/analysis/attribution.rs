//! Names a stack by the one frame of it that its reader can act on.

use super::{Place, WaitKinds, innermost_frames};
use crate::profile::{LabelsId, Origin, Profile, State, is_scripts_top};
use crate::stack_table::{Frame, FrameId, StackId};

pub struct Attribution<'a> {
    pub profile: &'a Profile,
    pub kinds: WaitKinds<'a>,
    in_app: Vec<Option<FrameId>>,
}

impl<'a> Attribution<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (table, roots) = (&*profile.stacks, &profile.meta.roots);
        // The top level of a script such as `bin/puma` is under everything, and explains nothing.
        let is_app = |frame: Frame| {
            let func = &table[frame.func];
            roots.locate_func(func).0 == Origin::App && !is_scripts_top(&func.name, func.filename())
        };
        Self {
            profile,
            kinds: WaitKinds::new(profile),
            in_app: innermost_frames(table, is_app),
        }
    }

    /// The application's innermost frame, or else a library's, or as a last resort the profiler's.
    pub fn frame(&self, stack: StackId) -> Frame {
        match self.in_app[stack.index()] {
            Some(frame) => self.profile.stacks[frame],
            None => self.library_frame(stack),
        }
    }

    /// The innermost frame that isn't a waiting primitive, in a library or not. A Ruby frame is
    /// preferred to a C function.
    pub fn library_frame(&self, stack: StackId) -> Frame {
        let mut callers = self.kinds.calls(stack).filter(|call| !call.is_plumbing);
        let in_ruby = callers.clone().find(|call| call.frame.line > 0);
        let caller = in_ruby.or_else(|| callers.next());
        caller.map_or(self.profile.stacks.leaf(stack), |call| call.frame)
    }

    pub fn line(&self, stack: StackId) -> Place {
        self.line_of(self.frame(stack))
    }

    /// The same line, or where YJIT hides that, its method's first.
    pub fn known_line(&self, stack: StackId) -> Place {
        let mut frame = self.frame(stack);
        if frame.line == 0 {
            frame.line = self.profile.stacks[frame.func].first_line;
        }
        self.line_of(frame)
    }

    pub fn line_of(&self, frame: Frame) -> Place {
        Place {
            line: frame.line,
            ..Place::of_method(self.profile, &self.profile.stacks[frame.func])
        }
    }

    /// A stack's line, named for what the thread was doing there.
    pub fn holder(&self, stack: StackId, state: State) -> Place {
        let doing = match state {
            State::Running | State::Native => "running".into(),
            State::Gc => "in GC".into(),
            State::GvlWait => "waiting for the GVL".into(),
            State::Blocked => format!("waiting {}", self.kinds.phrase(stack)),
        };
        let place = self.line(stack);
        Place {
            name: format!("{}, {doing}", place.name),
            ..place
        }
    }

    /// A clause to end a line with, which is empty without labels.
    pub fn for_labels(&self, labels: LabelsId) -> String {
        match self.profile.labels.describe(labels) {
            text if text.is_empty() => text,
            text => format!(", for {text}"),
        }
    }
}
