//! Finding other processes, signalling them and waiting for them.

use std::process::Command;
use std::time::Duration;

use super::succeed;

pub fn processes(pattern: &[&str]) -> Vec<String> {
    let found = Command::new("pgrep").args(pattern).output().unwrap();
    String::from_utf8_lossy(&found.stdout).lines().map(String::from).collect()
}

pub fn signal(name: &str, process: &str) {
    succeed(Command::new("kill").args(["-s", name, process]));
}

pub fn wait_for<T>(found: impl Fn() -> Option<T>) -> T {
    let mut tries = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
    tries.find_map(|_| found()).expect("it happens within two minutes")
}
