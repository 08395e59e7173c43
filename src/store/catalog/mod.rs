//! The software catalog: types, software modules with their artifacts, and distribution sets.

pub mod artifacts;
pub mod distribution_sets;
pub mod software_modules;
pub mod statistics;
pub mod types;
