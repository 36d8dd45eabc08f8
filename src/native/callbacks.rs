//! The functions through which the stand-in makes its requests.

#![allow(unsafe_code, reason = "this module is called by the user's C")]

use std::ffi::{CStr, c_char, c_int, c_void};

use super::calls::{BufferNumber, Calls, Escape, Manner, NextBlock, OperationId, ReadRequest};
use super::faults;
use super::library::Instance;
use crate::base::limits;
use crate::base::units::Block;

/// A pointer to a [`Call`].
pub type Context = *mut c_void;

/// What the C code's requests need.
pub struct Call<'a> {
    pub instance: &'a Instance,
    pub calls: &'a mut dyn Calls,
    pub requests: u32,
}

/// `Engine` of `stand_in/engine.c`.
#[repr(C)]
pub struct Engine {
    next_block: extern "C" fn(Context) -> i64,
    start_read: extern "C" fn(Context, usize, *mut BufferNumber, Block, *mut c_int, bool, bool, bool) -> i64,
    wait_read: extern "C" fn(Context, usize) -> i64,
    abandon_read: extern "C" fn(Context, usize) -> i64,
    has_read_ended: extern "C" fn(Context, usize) -> i64,
    release_buffer: extern "C" fn(Context, BufferNumber) -> i64,
    block_of: extern "C" fn(Context, BufferNumber) -> i64,
    additional_pin_limit: extern "C" fn(Context, bool) -> i64,
    set_batch_mode: extern "C" fn(Context, bool) -> i64,
    submit_staged: extern "C" fn(Context) -> i64,
    read_clock: extern "C" fn(Context) -> i64,
    say: extern "C" fn(Context, Manner, *const c_char) -> i64,
    fail: extern "C" fn(Context, *const c_char) -> i64,
}

pub static ENGINE: Engine = Engine {
    next_block,
    start_read,
    wait_read,
    abandon_read,
    has_read_ended,
    release_buffer,
    block_of,
    additional_pin_limit,
    set_batch_mode,
    submit_staged,
    read_clock,
    say,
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
    call.calls.arrive(call.instance.take_progress());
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

extern "C" fn has_read_ended(context: Context, operation: usize) -> i64 {
    serve(context, |calls| calls.has_read_ended(OperationId(operation)).map(i64::from))
}

extern "C" fn release_buffer(context: Context, buffer: BufferNumber) -> i64 {
    serve(context, |calls| calls.release_buffer(buffer).map(|()| 0))
}

extern "C" fn block_of(context: Context, buffer: BufferNumber) -> i64 {
    serve(context, |calls| calls.block_of(buffer).map(i64::from))
}

extern "C" fn additional_pin_limit(context: Context, is_local: bool) -> i64 {
    serve(context, |calls| Ok(calls.additional_pin_limit(is_local).into()))
}

extern "C" fn set_batch_mode(context: Context, is_on: bool) -> i64 {
    serve(context, |calls| calls.set_batch_mode(is_on).map(|()| 0))
}

extern "C" fn submit_staged(context: Context) -> i64 {
    serve(context, |calls| calls.submit_staged().map(|()| 0))
}

extern "C" fn read_clock(context: Context) -> i64 {
    serve(context, |calls| Ok(calls.read_clock().0 as i64))
}

extern "C" fn say(context: Context, manner: Manner, text: *const c_char) -> i64 {
    // SAFETY: as for `fail`. It lies among the global variables, and no other backend runs during this request.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    serve(context, |calls| {
        calls.say(manner, text.trim_end());
        Ok(0)
    })
}

extern "C" fn fail(context: Context, what: *const c_char) -> i64 {
    // SAFETY: the stand-in has made the text with `vsnprintf`, which ends it.
    let what = unsafe { CStr::from_ptr(what) }.to_string_lossy();
    serve(context, |calls| Err(calls.fail(&what)))
}
