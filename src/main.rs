//! The `prefetchsim` command.

fn main() -> std::process::ExitCode {
    prefetchsim::Simulator::new().main()
}
