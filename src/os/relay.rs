//! Passes the signals that this process gets on to its child, the command, so that each arrives once.
//!
//! The command stays in this process's group, where the terminal and the shell treat it as usual. A
//! signal for the whole group has then reached it already, which the [`Witness`] can tell. The
//! handler only notes a signal. A thread asks the witness, and passes the signal on.

use super::platform;
use super::signal::{self, Interposer};
use super::witness::{self, Witness};
use crate::panic::lock;
use libc::{SIGCONT, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
use libc::{c_int, c_void, siginfo_t};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

/// One more than the highest signal.
const SIGNALS: usize = 65;
const STOPS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

/// The signals that stay this process's own: those of its faults and children, and Ruby's timer.
const KEPT: [c_int; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGCHLD,
    libc::SIGVTALRM,
];

// A value of `COMMAND` other than a process id.
const NOT_YET: i32 = 0;
const GONE: i32 = -1;
/// The command is gone, and one signal has been dropped since.
const DROPPED_ONE: i32 = -2;

// The value in `SENDERS` when there is no sender.
const NOBODY: i32 = -1;
/// A terminal signals only whole groups.
const TERMINAL: i32 = -2;

static COMMAND: AtomicI32 = AtomicI32::new(NOT_YET);
/// The witness's id in the relay, and the relay's in the witness. Its signals are only wake-ups.
static PARTNER: AtomicI32 = AtomicI32::new(NOBODY);
/// Who sent each signal that has yet to be dealt with.
static SENDERS: [AtomicI32; SIGNALS] = [const { AtomicI32::new(NOBODY) }; SIGNALS];
/// Takes the signals' numbers to the thread, in their order.
static QUEUE: OnceLock<io::PipeWriter> = OnceLock::new();
/// Locked for as long as a signal is being dealt with.
static WITNESS: Mutex<Option<Witness>> = Mutex::new(None);

/// Takes the signals over for good. An ignored signal stays so for now, for the command to inherit.
pub fn take() {
    (interposers().filter(|it| !it.is_ignored())).for_each(|it| it.install());
}

/// Makes this child of the relay its witness, until the relay has gone.
pub fn serve_as_witness(socket: BorrowedFd) -> io::Result<()> {
    PARTNER.store(getppid().as_raw(), SeqCst);
    interposers().for_each(|it| it.install());
    witness::serve(&UnixStream::from(socket.try_clone_to_owned()?), take_sender);
    Ok(())
}

/// Starts to pass signals on, the first being those that came before there was a command.
pub fn start(command: i32, witness: i32, socket: BorrowedFd) -> io::Result<()> {
    let socket = UnixStream::from(socket.try_clone_to_owned()?);
    *lock(&WITNESS) = Witness::new(Pid::from_raw(witness), socket, Pid::from_raw(command)).ok();
    let (reader, writer) = io::pipe()?;
    nix::fcntl::fcntl(
        writer.as_fd(),
        nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK),
    )?;
    QUEUE.get_or_init(|| writer);
    PARTNER.store(witness, SeqCst);
    COMMAND.store(command, SeqCst);
    for number in (1..SIGNALS as c_int).filter(|&number| take_sender(number) != NOBODY) {
        witness_sender(&lock(&WITNESS), number);
        pass_on(number);
    }
    interposers().for_each(|it| it.install());
    let thread = std::thread::Builder::new().name("signal relay".into());
    signal::with_signals_blocked(|| thread.spawn(|| relay_all(reader))).map(drop)
}

/// Stops this process with the signal that stopped the command, so that a shell sees a stopped job.
/// Returns when either has been continued.
pub fn stop_with(number: c_int) {
    // A `SIGCONT` that has yet to be passed on will end the command's stop.
    while is_noted(SIGCONT) {
        std::thread::sleep(Duration::from_millis(1));
    }
    let witness = lock(&WITNESS);
    if !witness::is_stopped(Pid::from_raw(COMMAND.load(SeqCst))) {
        return;
    }
    witness.iter().for_each(|it| it.note_relay_stopped(true));
    die_of(number);
    Interposer::new(number, on_signal).install();
    witness.iter().for_each(|it| it.note_relay_stopped(false));
}

/// Call once the command has been waited for. The next signal may be the one that ended it, and is
/// dropped; the one after takes its default action. Job control is as usual again at once.
pub fn finish() {
    COMMAND.store(GONE, SeqCst);
    for number in STOPS.into_iter().chain([SIGCONT, SIGWINCH, SIGURG]) {
        Interposer::new(number, on_signal).reset_to_default();
    }
}

/// Lets the signal's default action take this process, and returns if the process survives that.
pub fn die_of(number: c_int) {
    Interposer::new(number, on_signal).reset_to_default();
    // SAFETY: the call touches no memory. Unlike nix's, it takes real-time signals too.
    unsafe { libc::raise(number) };
}

/// The system refuses a handler for a number that is no signal, or that can't be caught.
fn interposers() -> impl Iterator<Item = Interposer> {
    let numbers = (1..SIGNALS as c_int).filter(|number| !KEPT.contains(number));
    numbers.map(|number| Interposer::new(number, on_signal))
}

fn relay_all(mut queue: PipeReader) {
    let mut byte = [0];
    while queue.read_exact(&mut byte).is_ok() {
        relay(&lock(&WITNESS), byte[0].into());
    }
}

fn relay(witness: &Option<Witness>, number: c_int) {
    let sender = take_sender(number);
    if sender == NOBODY {
        return;
    }
    let was_for_group = witness_sender(witness, number) == Some(sender) || sender == TERMINAL;
    let command = COMMAND.load(SeqCst);
    if was_for_group && getpgid(Some(Pid::from_raw(command))) == Ok(getpgrp()) {
        // The witness has one record for a whole burst.
        while take_sender(number) != NOBODY {
            witness_sender(witness, number);
        }
    } else if sender != command && !cancelled_by(number).iter().any(|&it| is_noted(it)) {
        pass_on(number);
    }
}

fn witness_sender(witness: &Option<Witness>, number: c_int) -> Option<i32> {
    witness.as_ref()?.sender_of(number)
}

fn pass_on(number: c_int) {
    if let command @ 1.. = COMMAND.load(SeqCst) {
        // SAFETY: the call touches no memory. Unlike nix's, it takes real-time signals too.
        unsafe { libc::kill(command, number) };
    }
}

fn take_sender(number: c_int) -> i32 {
    SENDERS[number as usize].swap(NOBODY, SeqCst)
}

fn is_noted(number: c_int) -> bool {
    SENDERS[number as usize].load(SeqCst) != NOBODY
}

/// As in the kernel, a stop and a `SIGCONT` each cancel the other while it is pending.
fn cancelled_by(number: c_int) -> &'static [c_int] {
    match number {
        SIGCONT => &STOPS,
        _ if STOPS.contains(&number) => &[SIGCONT],
        _ => &[],
    }
}

fn note(number: c_int, sender: i32) {
    cancelled_by(number)
        .iter()
        .for_each(|&it| _ = take_sender(it));
    SENDERS[number as usize].store(sender, SeqCst);
    if let Some(queue) = QUEUE.get() {
        let _ = nix::unistd::write(queue, &[number as u8]);
    }
}

/// Runs in the relay and in the witness. Makes only signal-safe calls.
unsafe extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid information, and a sender's id is zero if there is none.
    let (sender, info) = unsafe { ((*info).si_pid(), &*info) };
    let is_own =
        sender == getpid().as_raw() || (number == libc::SIGPROF && signal::take_tick(info));
    if is_own || sender == PARTNER.load(SeqCst) {
        return;
    }
    let is_a_terminals = matches!(number, SIGINT | SIGQUIT | SIGWINCH) || STOPS.contains(&number);
    signal::preserving_errno(|| match COMMAND.load(SeqCst) {
        GONE => COMMAND.store(DROPPED_ONE, SeqCst),
        DROPPED_ONE => die_of(number),
        _ if is_a_terminals && platform::is_from_kernel(info) => note(number, TERMINAL),
        _ => note(number, sender),
    });
}
