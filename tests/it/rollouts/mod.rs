//! Rollouts, auto-assignments and target selection.

mod artifact_retention;
mod attempt_timeouts;
mod auto_assignments;
mod budget;
mod circuit_breaker;
mod concurrent_changes;
mod dynamic;
mod fallbacks;
mod groups;
mod holds;
mod installed_set;
mod invalidation_races;
mod key_validation;
mod lifecycle;
mod pause;
mod policies;
mod queries;
mod reassigned_targets;
mod scale;
mod success_conditions;
mod target_filters;
mod thresholds;
mod validation;
