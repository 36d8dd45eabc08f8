//! Loads the library that `link` has made, and calls it.
//!
//! The library's global variables belong to one loaded copy, so each thread loads its own. Each backend also keeps its
//! own values of them, which are swapped in while it runs. So a stream's `static` variables behave as in a process of
//! their own, and no run sees what an earlier one left.

#![allow(unsafe_code, reason = "this module calls the user's C")]

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

use super::callbacks::{Call, Context, ENGINE, Engine};
use super::calls::{BufferNumber, Calls, Escape, Progress, Statistics, StreamSettings};
use super::faults::{self, Interruption};
use super::machine_code::{BLOCK_SPACING, Binary, CodeAddress};
use crate::base::error::{Error, Result};
use crate::base::limits;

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

/// `stand_in_progress`.
#[repr(C)]
struct RawProgress {
    call_site: usize,
    basic_blocks: u64,
    reached: *const Cell<bool>,
    places: usize,
}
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
    progress: *mut RawProgress,
    /// Its code lies between this address and its global variables.
    base: usize,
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
        let file = Binary::of_bytes(&linked.bytes)?;
        // SAFETY: the user has named this build on the command line, in order to run its code. Each symbol has the
        // type that the stand-in gives it, and stays valid because the library is kept beside it.
        unsafe {
            let library = libloading::Library::new(&file.path)?;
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
                progress: *library.get("stand_in_progress")?,
                base: library.get::<unsafe extern "C" fn() -> usize>("stand_in_base")?(),
                globals,
                pristine: (*globals).to_vec(),
                resident: RefCell::new(Rc::new((*globals).to_vec().into())),
                _library: library,
            })
        }
    }
    fn code_bytes(&self) -> usize {
        self.globals.addr() - self.base
    }

    #[inline]
    fn within_code(&self, address: usize) -> Option<CodeAddress> {
        Some(address.wrapping_sub(self.base))
            .filter(|offset| *offset < self.code_bytes())
            .map(|offset| CodeAddress(offset as u64))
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
    /// The basic blocks that it has run, by their addresses. Each scan that shares the global variables shares this.
    reached: Rc<[Cell<bool>]>,
}

impl Instance {
    pub fn new(linked: &Linked, counts_blocks: bool) -> Result<Self> {
        let loaded = Loaded::of(linked)?;
        let places = if counts_blocks { loaded.code_bytes() / BLOCK_SPACING as usize } else { 0 };
        let reached = std::iter::repeat_n(Cell::new(false), places).collect();
        let instance = Self { globals: Rc::new(loaded.pristine.clone().into()), loaded, scan: 0, reached };
        instance.make_resident();
        let progress = RawProgress { call_site: 0, basic_blocks: 0, reached: instance.reached.as_ptr(), places };
        // SAFETY: it is one of this backend's global variables, and the array lasts as long as they do.
        unsafe { instance.loaded.progress.write(progress) };
        Ok(instance)
    }

    pub fn reached(&self) -> Vec<CodeAddress> {
        let places = (0..).zip(self.reached.iter()).filter(|(_, is_reached)| is_reached.get());
        places.map(|(place, _)| CodeAddress(place * BLOCK_SPACING)).collect()
    }

    /// For when the C code has just given up control, and so this backend's global variables are in place.
    #[inline]
    pub(super) fn take_progress(&self) -> Progress {
        // SAFETY: only this thread uses the copy, and none of its code is running.
        let raw = unsafe { &mut *self.loaded.progress };
        // The instruction of a call lies just before its return address.
        let place = self.loaded.within_code(std::mem::take(&mut raw.call_site).wrapping_sub(1));
        Progress { place, interrupted: None, basic_blocks: std::mem::take(&mut raw.basic_blocks) }
    }

    /// The same copy, for the backend's scan with this number.
    pub fn for_scan(&self, scan: usize) -> Self {
        assert!(scan <= limits::JOINS, "the stand-in has no room for this scan");
        Self { loaded: self.loaded.clone(), globals: self.globals.clone(), scan, reached: self.reached.clone() }
    }

    pub fn scan(&self) -> usize {
        self.scan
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
    pub(super) fn pass_control_to_c(&self) {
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
            Some(interruption) => Err(self.fail_by(interruption, call.calls)),
            None if has_returned => {
                call.calls.arrive(Progress { place: None, ..self.take_progress() });
                Ok(())
            }
            None => Err(Escape),
        }
    }

    #[cold]
    fn fail_by(&self, interruption: Interruption, calls: &mut dyn Calls) -> Escape {
        let interrupted = interruption.addresses.into_iter().find_map(|address| self.loaded.within_code(address));
        // The blocks of an endless loop depend on the real time.
        calls.arrive(Progress { interrupted, basic_blocks: 0, ..self.take_progress() });
        match interruption.crash() {
            Some(crash) => calls.fail(&format!("crashed with {crash}")),
            None => calls.time_out(),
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
        if Rc::strong_count(&self.reached) > 1 {
            return;
        }
        self.make_resident();
        // SAFETY: it unmaps this backend's allocations, and no code of the stream runs for this backend again.
        unsafe { (self.loaded.exit)() };
    }
}
