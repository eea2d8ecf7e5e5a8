//! A sampled block, and its way through a ring.

use crate::Nanos;
use crate::record::{Full, Ring};
use crate::stack_table::{FrameBuffer, Frames};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampled {
    /// Tells the block from others that had its address.
    pub serial: u64,
    pub address: u64,
    pub size: u64,
    /// The bytes that the block stands for.
    pub weight: u64,
    pub time: Nanos,
    pub is_mapping: bool,
}

impl Sampled {
    /// Queues the block with its stack, which is empty if Ruby took the block for itself. Neither
    /// locks nor allocates.
    pub fn push(&self, ring: &Ring, frames: Frames) -> Result<(), Full> {
        let is_mapping = self.is_mapping.into();
        let head = [
            self.serial,
            self.address,
            self.size,
            self.weight,
            self.time,
            is_mapping,
        ];
        ring.push(
            head.len() + 2 * frames.len(),
            head.into_iter().chain(frames.words()),
        )
    }

    /// Reads a record of the ring, and puts its stack in `frames`.
    pub fn read(record: &[u64], frames: &mut FrameBuffer) -> Option<Self> {
        let (&[serial, address, size, weight, time, is_mapping], words) =
            record.split_first_chunk()?;
        frames.read_words(words);
        Some(Self {
            serial,
            address,
            size,
            weight,
            time,
            is_mapping: is_mapping != 0,
        })
    }

    /// How many blocks this one stands for.
    pub fn count(&self) -> f64 {
        self.weight as f64 / self.size as f64
    }
}
