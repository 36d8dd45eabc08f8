//! Loads the library that `link` has made, and calls it.
//!
//! The library's global variables belong to one loaded copy, so each thread loads its own. Each backend also keeps its
//! own values of them, which are swapped in while it runs. So a stream's `static` variables behave as in a process of
//! their own, and no run sees what an earlier one left.

#![allow(unsafe_code, reason = "this module calls the user's C")]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::rc::Rc;

use super::calls::{BufferNumber, Calls, Escape, NextBlock, OperationId, ReadRequest, Statistics, StreamSettings};
use super::faults;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Block;

/// A linked library, as the bytes of its file.
pub struct Linked {
    pub bytes: Vec<u8>,
    pub digest: u128,
}

/// `stand_in_parameters`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ParameterRange {
    variable: *mut c_int,
    pub default: c_int,
    pub least: c_int,
    pub most: c_int,
}

type Context = *mut c_void;
type Step = unsafe extern "C" fn(Context) -> bool;

/// One thread's copy of a library.
struct Loaded {
    digest: u128,
    begin: unsafe extern "C" fn(Context, *const Engine, *const StreamSettings, *const c_int) -> bool,
    next_buffer: unsafe extern "C" fn(Context, *mut BufferNumber) -> bool,
    select_scan: unsafe extern "C" fn(c_int),
    resume: Step,
    reset: Step,
    end: Step,
    take_statistics: unsafe extern "C" fn(*mut Statistics),
    exit: unsafe extern "C" fn(),
    escape: faults::Escape,
    parameters: *const ParameterRange,
    globals: *mut [u8],
    /// The global variables as they were when it was loaded.
    pristine: Vec<u8>,
    /// Where the values that are now in `globals` are kept while another backend's are there.
    resident: RefCell<Rc<RefCell<Vec<u8>>>>,
    _library: libloading::Library,
}

impl Loaded {
    fn of(linked: &Linked) -> Result<Rc<Self>> {
        thread_local!(static LOADED: RefCell<Vec<Rc<Loaded>>> = const { RefCell::new(Vec::new()) });
        LOADED.with_borrow_mut(|known| {
            if let Some(found) = known.iter().find(|loaded| loaded.digest == linked.digest) {
                return Ok(found.clone());
            }
            let hint = "if the folder for temporary files forbids programs, set TMPDIR to another";
            let loaded =
                Self::load(linked).map_err(|cause| Error::new(format!("cannot load the stream: {cause}; {hint}")))?;
            known.push(Rc::new(loaded));
            Ok(known[known.len() - 1].clone())
        })
    }

    fn load(linked: &Linked) -> Result<Self, Box<dyn std::error::Error>> {
        faults::watch_this_thread();
        // The loader gives a second copy only for a second file.
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(&linked.bytes)?;
        // SAFETY: the user has named this build on the command line, in order to run its code. Each symbol has the
        // type that `stand_in.c` gives it, and stays valid because the library is kept beside it.
        unsafe {
            let library = libloading::Library::new(file.path())?;
            let find_globals = *library.get::<unsafe extern "C" fn(*mut usize) -> *mut u8>("stand_in_globals")?;
            let mut bytes = 0;
            let start = find_globals(&mut bytes);
            let globals = std::ptr::slice_from_raw_parts_mut(start, bytes);
            Ok(Self {
                digest: linked.digest,
                begin: *library.get("stand_in_begin")?,
                next_buffer: *library.get("stand_in_next_buffer")?,
                select_scan: *library.get("stand_in_select_scan")?,
                resume: *library.get("stand_in_resume")?,
                reset: *library.get("stand_in_reset")?,
                end: *library.get("stand_in_end")?,
                take_statistics: *library.get("stand_in_take_statistics")?,
                exit: *library.get("stand_in_exit")?,
                escape: *library.get("stand_in_escape")?,
                parameters: *library.get("stand_in_parameters")?,
                globals,
                pristine: (*globals).to_vec(),
                resident: RefCell::new(Rc::new((*globals).to_vec().into())),
                _library: library,
            })
        }
    }
}

/// The range of each setting that the library was linked with.
pub fn parameter_ranges(linked: &Linked) -> Result<Vec<ParameterRange>> {
    let loaded = Loaded::of(linked)?;
    // SAFETY: the array ends with an entry that has no variable, and nothing after that is read.
    let entries = (0..).map(|index| unsafe { *loaded.parameters.add(index) });
    Ok(entries.take_while(|entry| !entry.variable.is_null()).collect())
}

/// One backend's copy of the stream's code, as one of its scans calls it.
pub struct Instance {
    loaded: Rc<Loaded>,
    globals: Rc<RefCell<Vec<u8>>>,
    scan: usize,
    /// One count for each scan that shares these global variables.
    sharers: Rc<()>,
}

/// What the C code's requests need.
struct Call<'a> {
    instance: &'a Instance,
    calls: &'a mut dyn Calls,
    requests: u32,
}

impl Instance {
    pub fn new(linked: &Linked) -> Result<Self> {
        let loaded = Loaded::of(linked)?;
        Ok(Self { globals: Rc::new(loaded.pristine.clone().into()), loaded, scan: 0, sharers: Rc::default() })
    }

    /// The same copy, for the backend's scan with this number.
    pub fn for_scan(&self, scan: usize) -> Self {
        assert!(scan <= limits::JOINS, "the stand-in has no room for this scan");
        Self { loaded: self.loaded.clone(), globals: self.globals.clone(), scan, sharers: self.sharers.clone() }
    }

    #[inline]
    fn select(&self) {
        self.make_resident();
        // SAFETY: it only sets a pointer into an array, and `for_scan` has checked the index.
        unsafe { (self.loaded.select_scan)(self.scan as c_int) };
    }

    /// Puts this backend's global variables in place.
    #[inline]
    fn make_resident(&self) {
        let mut resident = self.loaded.resident.borrow_mut();
        if !Rc::ptr_eq(&resident, &self.globals) {
            // SAFETY: this is the library's writable segment. Only this thread uses the copy, and none of its code is
            // running: any that has been entered waits in a request, and gets its own values back before it goes on.
            let globals = unsafe { &mut *self.loaded.globals };
            resident.borrow_mut().copy_from_slice(globals);
            globals.copy_from_slice(&self.globals.borrow());
            *resident = self.globals.clone();
        }
    }

    #[inline]
    fn pass_control_to_c(&self) {
        self.make_resident();
        faults::enter_c(self.loaded.escape);
    }

    fn enter(&self, calls: &mut dyn Calls, function: impl FnOnce(Context) -> bool) -> Result<(), Escape> {
        let mut call = Call { instance: self, calls, requests: 0 };
        self.select();
        self.pass_control_to_c();
        let has_returned = function((&raw mut call).cast());
        faults::leave_c();
        match faults::take() {
            Some(fault) => Err(call.calls.fail(&fault)),
            None if has_returned => Ok(()),
            None => Err(Escape),
        }
    }

    /// `parameters` has a value for each of the [`parameter_ranges`].
    pub fn begin(&self, calls: &mut dyn Calls, settings: &StreamSettings, parameters: &[i32]) -> Result<(), Escape> {
        // SAFETY: the settings and parameters are copied during the call, and `ENGINE` is static.
        self.enter(calls, |context| unsafe { (self.loaded.begin)(context, &ENGINE, settings, parameters.as_ptr()) })
    }

    pub fn next_buffer(&self, calls: &mut dyn Calls) -> Result<BufferNumber, Escape> {
        let mut buffer = 0;
        // SAFETY: both pointers outlive the call. Without a stream the C code crashes, which is caught.
        self.enter(calls, |context| unsafe { (self.loaded.next_buffer)(context, &mut buffer) })?;
        Ok(buffer)
    }

    pub fn resume(&self, calls: &mut dyn Calls) -> Result<(), Escape> {
        self.step(calls, self.loaded.resume)
    }

    pub fn reset(&self, calls: &mut dyn Calls) -> Result<(), Escape> {
        self.step(calls, self.loaded.reset)
    }

    pub fn end(&self, calls: &mut dyn Calls) -> Result<(), Escape> {
        self.step(calls, self.loaded.end)
    }

    fn step(&self, calls: &mut dyn Calls, step: Step) -> Result<(), Escape> {
        // SAFETY: as for `next_buffer`.
        self.enter(calls, |context| unsafe { step(context) })
    }

    pub fn take_statistics(&self) -> Statistics {
        let mut statistics = Statistics::default();
        self.select();
        // SAFETY: it only copies the stand-in's own variables to a struct of the same layout.
        unsafe { (self.loaded.take_statistics)(&mut statistics) };
        statistics
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if Rc::strong_count(&self.sharers) > 1 {
            return;
        }
        self.make_resident();
        // SAFETY: it unmaps this backend's allocations, and no code of the stream runs for this backend again.
        unsafe { (self.loaded.exit)() };
    }
}

/// `Engine` of `stand_in.c`.
#[repr(C)]
struct Engine {
    next_block: extern "C" fn(Context) -> i64,
    start_read: extern "C" fn(Context, usize, *mut BufferNumber, Block, *mut c_int, bool, bool, bool) -> i64,
    wait_read: extern "C" fn(Context, usize) -> i64,
    abandon_read: extern "C" fn(Context, usize) -> i64,
    release_buffer: extern "C" fn(Context, BufferNumber) -> i64,
    block_of: extern "C" fn(Context, BufferNumber) -> i64,
    additional_pin_limit: extern "C" fn(Context) -> i64,
    set_batch_mode: extern "C" fn(Context, bool) -> i64,
    read_clock: extern "C" fn(Context) -> i64,
    fail: extern "C" fn(Context, *const c_char) -> i64,
}

static ENGINE: Engine = Engine {
    next_block,
    start_read,
    wait_read,
    abandon_read,
    release_buffer,
    block_of,
    additional_pin_limit,
    set_batch_mode,
    read_clock,
    fail,
};

const END_OF_STREAM: i64 = Block::MAX as i64;
const PAUSE: i64 = END_OF_STREAM + 1;
const ATTACHED: i64 = 2;
const RUN_IS_OVER: i64 = -1;

/// Answers one request. Other backends may run meanwhile.
#[inline]
fn serve(context: Context, request: impl FnOnce(&mut dyn Calls) -> Result<i64, Escape>) -> i64 {
    faults::leave_c();
    // SAFETY: the stand-in passes back the pointer that `Instance::enter` gave it, whose frame is still there.
    let call = unsafe { &mut *context.cast::<Call>() };
    call.requests += 1;
    let answer = match call.requests > limits::STREAM_REQUESTS {
        true => {
            Err(call.calls.fail(&format!("made {} requests in one call; is this an endless loop?", call.requests - 1)))
        }
        false => request(call.calls),
    };
    call.instance.pass_control_to_c();
    answer.unwrap_or(RUN_IS_OVER)
}

extern "C" fn next_block(context: Context) -> i64 {
    serve(context, |calls| {
        Ok(match calls.next_block()? {
            NextBlock::Block(block) => block.into(),
            NextBlock::End => END_OF_STREAM,
            NextBlock::Pause => PAUSE,
        })
    })
}

extern "C" fn start_read(
    context: Context,
    operation: usize,
    buffers: *mut BufferNumber,
    first: Block,
    blocks: *mut c_int,
    is_single: bool,
    issues_advice: bool,
    is_synchronous: bool,
) -> i64 {
    // SAFETY: both are on the stand-in's stack, and it has checked that the array has that many places.
    let (buffers, blocks) = unsafe { (std::slice::from_raw_parts_mut(buffers, *blocks as usize), &mut *blocks) };
    let operation = OperationId(operation);
    serve(context, |calls| {
        let read =
            calls.start_read(ReadRequest { operation, buffers, first, is_single, issues_advice, is_synchronous })?;
        *blocks = read.map_or(1, |read| read.blocks) as c_int;
        Ok(read.map_or(0, |read| if read.is_attached { ATTACHED } else { 1 }))
    })
}

extern "C" fn wait_read(context: Context, operation: usize) -> i64 {
    serve(context, |calls| calls.wait_read(OperationId(operation)).map(i64::from))
}

extern "C" fn abandon_read(context: Context, operation: usize) -> i64 {
    serve(context, |calls| calls.abandon_read(OperationId(operation)).map(|()| 0))
}

extern "C" fn release_buffer(context: Context, buffer: BufferNumber) -> i64 {
    serve(context, |calls| calls.release_buffer(buffer).map(|()| 0))
}

extern "C" fn block_of(context: Context, buffer: BufferNumber) -> i64 {
    serve(context, |calls| calls.block_of(buffer).map(i64::from))
}

extern "C" fn additional_pin_limit(context: Context) -> i64 {
    serve(context, |calls| Ok(calls.additional_pin_limit().into()))
}

extern "C" fn set_batch_mode(context: Context, is_on: bool) -> i64 {
    serve(context, |calls| calls.set_batch_mode(is_on).map(|()| 0))
}

extern "C" fn read_clock(context: Context) -> i64 {
    serve(context, |calls| Ok(calls.read_clock().0 as i64))
}

extern "C" fn fail(context: Context, what: *const c_char) -> i64 {
    // SAFETY: the stand-in has made the text with `vsnprintf`, which ends it.
    let what = unsafe { CStr::from_ptr(what) }.to_string_lossy();
    serve(context, |calls| Err(calls.fail(&what)))
}
