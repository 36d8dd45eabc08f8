//! The calls that the sanitizers and gcov add to an object. Their own libraries cannot be loaded into a running program,
//! so the stand-in answers them.

/// `stand_in/instrumentation.c` has these itself.
const PROVIDED: [&str; 4] =
    ["__asan_memcpy", "__asan_memmove", "__asan_memset", "__asan_option_detect_stack_use_after_return"];
/// Only clang checks for this, and it objects to adding 0 to a null pointer, which a sound stream does.
const TOLERATED: &str = "__ubsan_handle_pointer_overflow";
const IGNORED_PREFIXES: [&str; 6] =
    ["__asan_", "__ubsan_", "__gcov_", "llvm_gcda_", "llvm_gcov_", "__sanitizer_cov_trace_"];

/// The C that defines a symbol which the object needs, if it is one of those calls.
pub fn definition(symbol: &str) -> Option<String> {
    // The place of its shadow memory is known only for this processor.
    let is_unsupported = symbol == "__asan_init" && cfg!(not(target_arch = "x86_64"));
    if is_unsupported || PROVIDED.contains(&symbol) || symbol == super::counted_code::HOOK {
        None
    } else if let Some(access) = symbol.strip_prefix("__asan_report_") {
        let verb = if access.starts_with("load") { "read" } else { "wrote" };
        Some(format!("REPORTS({symbol}, \"{verb} memory that the address sanitizer forbids\")"))
    } else if let Some(check) = symbol.strip_prefix("__ubsan_handle_").filter(|_| symbol != TOLERATED) {
        let check = check.trim_end_matches("_abort").trim_end_matches("_v1").replace('_', " ");
        Some(format!("REPORTS({symbol}, \"failed the undefined behaviour sanitizer's check for {check}\")"))
    } else {
        IGNORED_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix)).then(|| format!("IGNORED({symbol})"))
    }
}
