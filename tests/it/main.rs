//! Integration tests that use the public interfaces of a server. See `support::Server` for the
//! choice between an in-process server, a mock clock and the `harrier` binary.
//!
//! The tests use SQLite, or the PostgreSQL server at `HARRIER_TEST_POSTGRES` if it is set.

mod ddi;
mod retries;
mod support;

mod architecture;
mod auth;
mod browser;
mod console;
mod differential;
mod end_to_end;
mod fault_injection;
mod fiql;
mod formats;
mod management;
mod operations;
mod performance;
mod rollouts;
mod safety;
mod simulator;

// The allocator of the binary, which in-process servers would otherwise not use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
