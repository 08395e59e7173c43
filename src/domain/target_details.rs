//! A target with the related data that the console lists.

use super::ids::DistributionSetId;
use super::tag::Tag;
use super::target_record::Target;

/// A target with its tags and the names of its installed and assigned distribution sets.
#[derive(Debug, Clone)]
pub struct TargetDetails {
    pub target: Target,
    pub installed_set: Option<(DistributionSetId, String)>,
    pub assigned_set: Option<(DistributionSetId, String)>,
    pub tags: Vec<Tag>,
}
