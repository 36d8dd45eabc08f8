//! Catches a crash of the user's C, and a call of it that never returns.

#![allow(unsafe_code, reason = "this module handles the signals of the user's C")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::base::limits;

/// Leaves the C code by `longjmp`, which skips no Rust frame but that of the signal handler.
pub type Escape = unsafe extern "C" fn();

/// The C code that this thread is running.
#[derive(Clone, Copy)]
struct InC {
    escape: Escape,
    /// Since it last made a request.
    ticks: u32,
}

/// A signal that has ended the C code.
#[derive(Clone, Copy)]
pub struct Interruption {
    signal: c_int,
    /// The instruction that was running, and the one that has called it if it is in a function such as `memcpy`.
    pub addresses: [usize; 2],
}

thread_local! {
    static IN_C: Cell<Option<InC>> = const { Cell::new(None) };
    static FAULT: Cell<Option<Interruption>> = const { Cell::new(None) };
}

const CRASHES: [(c_int, &str); 6] = [
    (libc::SIGSEGV, "a segmentation fault"),
    (libc::SIGBUS, "a bus error"),
    (libc::SIGFPE, "a division by zero"),
    (libc::SIGILL, "an illegal instruction"),
    (libc::SIGTRAP, "a trap"),
    (libc::SIGABRT, "a call of abort"),
];

/// Ticks follow real time, so that they also end code that is blocked. Those that a thread misses while it waits for
/// a core count as one, so a busy machine does not make sound code look stuck.
const TICK: c_int = libc::SIGVTALRM;
const TICKS_PER_SECOND: u32 = 10;

/// What handled each of the [`CRASHES`] before.
static FORMER_HANDLERS: OnceLock<[libc::sigaction; CRASHES.len()]> = OnceLock::new();
static WATCHED_THREADS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// A thread gets ticks until it ends.
struct Watched(usize);

impl Drop for Watched {
    fn drop(&mut self) {
        WATCHED_THREADS.lock().unwrap_or_else(PoisonError::into_inner).retain(|thread| *thread != self.0);
    }
}

#[inline]
pub fn enter_c(escape: Escape) {
    IN_C.set(Some(InC { escape, ticks: 0 }));
}

#[inline]
pub fn leave_c() {
    IN_C.set(None);
}

#[inline]
pub fn take() -> Option<Interruption> {
    FAULT.take()
}

impl Interruption {
    /// There is none if it was stopped for taking too long.
    pub fn crash(&self) -> Option<&'static str> {
        CRASHES.iter().find(|(crash, _)| *crash == self.signal).map(|(_, name)| *name)
    }
}

pub fn watch_this_thread() {
    thread_local! {
        static WATCHED: Watched = {
            // SAFETY: it has no preconditions.
            let thread = unsafe { libc::pthread_self() } as usize;
            WATCHED_THREADS.lock().unwrap_or_else(PoisonError::into_inner).push(thread);
            Watched(thread)
        };
    }
    FORMER_HANDLERS.get_or_init(|| {
        install_handler(TICK);
        std::thread::spawn(send_ticks);
        CRASHES.map(|(signal, _)| install_handler(signal))
    });
    WATCHED.with(|_| ());
}

/// Returns the former one.
fn install_handler(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, and the handler does only what a handler may. It runs on the thread's
    // spare stack, which Rust provides, so that it also works after an endless recursion.
    unsafe {
        let [mut action, mut former]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = on_signal as extern "C" fn(c_int, *mut c_void, *mut c_void) as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART;
        libc::sigaction(signal, &action, &mut former);
        former
    }
}

fn send_ticks() {
    loop {
        std::thread::sleep(Duration::from_secs(1) / TICKS_PER_SECOND);
        for thread in WATCHED_THREADS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            // SAFETY: a thread takes itself off the list before it ends, and the list is locked.
            unsafe { libc::pthread_kill(*thread as libc::pthread_t, TICK) };
        }
    }
}

/// See [`Interruption::addresses`]. `context` is the third argument of a signal's handler.
fn interrupted_addresses(signal: c_int, context: *mut c_void) -> [usize; 2] {
    cfg_select! {
        all(target_os = "linux", target_arch = "x86_64") => {
            // SAFETY: the kernel has filled it in.
            let registers = unsafe { (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
            let [running, stack] = [libc::REG_RIP, libc::REG_RSP].map(|register| registers[register as usize] as usize);
            FAULT.set(Some(Interruption { signal, addresses: [running, 0] }));
            // SAFETY: if the stack has overflowed, this crashes as well, and that handler escapes with what is set above.
            [running, unsafe { (stack as *const usize).read_volatile() }.wrapping_sub(1)]
        }
        all(target_os = "linux", target_arch = "aarch64") => {
            let _ = signal;
            // SAFETY: the kernel has filled it in.
            let state = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
            [state.pc as usize, (state.regs[30] as usize).wrapping_sub(1)]
        }
        _ => {
            let _ = (signal, context);
            [0; 2]
        }
    }
}

extern "C" fn on_signal(signal: c_int, _: *mut c_void, context: *mut c_void) {
    let crash = CRASHES.iter().position(|(crash, _)| *crash == signal);
    match (IN_C.get(), crash) {
        (Some(in_c), None) if in_c.ticks < limits::STREAM_SECONDS * TICKS_PER_SECOND => {
            IN_C.set(Some(InC { ticks: in_c.ticks + 1, ..in_c }));
        }
        (Some(in_c), _) => {
            if FAULT.get().is_none() {
                FAULT.set(Some(Interruption { signal, addresses: interrupted_addresses(signal, context) }));
            }
            // SAFETY: the C code was entered through a call that set the way out, and this frame owns nothing.
            unsafe { (in_c.escape)() }
        }
        // The crash is not the stream's. It comes again on return, and then goes where it would have gone.
        (None, Some(crash)) => {
            if let Some(former) = FORMER_HANDLERS.get() {
                // SAFETY: this is an action that `sigaction` itself gave.
                unsafe { libc::sigaction(signal, &former[crash], std::ptr::null_mut()) };
            }
        }
        (None, None) => {}
    }
}
