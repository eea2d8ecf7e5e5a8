//! Stacks as the VM gives them.

/// A frame as the VM gave it: an opaque handle for the function, and a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawFrame {
    pub handle: u64,
    pub line: i32,
}

impl RawFrame {
    /// A frame of machine code. Its handle is odd, as no object's is. Signal-safe.
    pub fn native(address: u64) -> Self {
        Self {
            handle: address << 1 | 1,
            line: 0,
        }
    }

    /// The address in a native frame's handle.
    pub fn address_in(handle: u64) -> Option<u64> {
        (handle & 1 == 1).then_some(handle >> 1)
    }
}

/// A walked stack, leaf first, in the two columns that the VM fills.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frames<'a> {
    handles: &'a [u64],
    lines: &'a [i32],
}

impl<'a> Frames<'a> {
    /// Signal-safe. What one column has beyond the other is left out.
    pub fn new(handles: &'a [u64], lines: &'a [i32]) -> Self {
        let depth = handles.len().min(lines.len());
        Self {
            handles: &handles[..depth],
            lines: &lines[..depth],
        }
    }

    pub fn handles(self) -> &'a [u64] {
        self.handles
    }

    pub fn lines(self) -> &'a [i32] {
        self.lines
    }

    pub fn len(self) -> usize {
        self.handles.len()
    }

    pub fn is_empty(self) -> bool {
        self.handles.is_empty()
    }

    /// The innermost `count` frames, or as many as there are, and the rest.
    pub fn split(self, count: usize) -> (Self, Self) {
        let count = count.min(self.len());
        let (handles, lines) = (self.handles.split_at(count), self.lines.split_at(count));
        (
            Self {
                handles: handles.0,
                lines: lines.0,
            },
            Self {
                handles: handles.1,
                lines: lines.1,
            },
        )
    }

    /// Without the native frames, which come first.
    pub fn of_ruby(self) -> Self {
        self.split(
            self.handles
                .iter()
                .take_while(|&&handle| RawFrame::address_in(handle).is_some())
                .count(),
        )
        .1
    }

    pub fn root_first(self) -> impl Iterator<Item = RawFrame> {
        self.handles
            .iter()
            .zip(self.lines)
            .rev()
            .map(|(&handle, &line)| RawFrame { handle, line })
    }

    /// Two words for each frame, root first, as a ring holds them. Signal-safe.
    #[inline]
    pub fn words(self) -> impl Iterator<Item = u64> {
        self.root_first()
            .flat_map(|frame| [frame.handle, frame.line as u64])
    }

    /// How many frames, counted from the root, the two have in common.
    pub fn shared_with(self, other: Frames) -> usize {
        shared_suffix(self.handles, other.handles).min(shared_suffix(self.lines, other.lines))
    }
}

/// Compares eight at a time, which takes a few vector instructions.
fn shared_suffix<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    let blocks = a
        .as_rchunks::<8>()
        .1
        .iter()
        .rev()
        .zip(b.as_rchunks::<8>().1.iter().rev());
    let whole = 8 * blocks.take_while(|(a, b)| a == b).count();
    let rest = a[..a.len() - whole]
        .iter()
        .rev()
        .zip(b[..b.len() - whole].iter().rev());
    whole + rest.take_while(|(a, b)| a == b).count()
}

/// An owned stack. It fills its columns from the back, so that new leaves don't move the callers.
#[derive(Default)]
pub struct FrameBuffer {
    handles: Vec<u64>,
    lines: Vec<i32>,
    depth: usize,
}

impl FrameBuffer {
    pub fn frames(&self) -> Frames<'_> {
        let start = self.handles.len() - self.depth;
        Frames::new(&self.handles[start..], &self.lines[start..])
    }

    /// Replaces the stack with the one that gave these [`Frames::words`].
    pub fn read_words(&mut self, words: &[u64]) {
        self.truncate(0);
        for &[handle, line] in words.as_chunks().0 {
            self.push(RawFrame {
                handle,
                line: line as i32,
            });
        }
    }

    /// Keeps the outermost `depth` frames.
    pub fn truncate(&mut self, depth: usize) {
        self.depth = self.depth.min(depth);
    }

    /// Adds a leaf.
    #[inline]
    pub fn push(&mut self, frame: RawFrame) {
        if self.depth == self.handles.len() {
            self.grow();
        }
        self.depth += 1;
        let index = self.handles.len() - self.depth;
        (self.handles[index], self.lines[index]) = (frame.handle, frame.line);
    }

    #[cold]
    fn grow(&mut self) {
        let room = self.depth.max(32);
        self.handles.splice(..0, std::iter::repeat_n(0, room));
        self.lines.splice(..0, std::iter::repeat_n(0, room));
    }
}

/// From frames that come root first.
impl FromIterator<RawFrame> for FrameBuffer {
    fn from_iter<I: IntoIterator<Item = RawFrame>>(frames: I) -> Self {
        let mut buffer = Self::default();
        frames.into_iter().for_each(|frame| buffer.push(frame));
        buffer
    }
}
