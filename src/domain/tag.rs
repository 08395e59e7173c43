//! Tags of targets and distribution sets.

use super::audit::AuditFields;
use super::catalog::distribution_set::DistributionSet;
use super::ids::{DistributionSetId, TagId, TargetId};
use super::target_record::Target;
use diesel::Queryable;
use serde::Deserialize;
use std::marker::PhantomData;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TagKind {
    Target,
    DistributionSet,
}

/// An entity that can be tagged. Each implementor has a separate set of tags.
pub trait Taggable: Send + 'static {
    type Id: Copy + Into<i64>;
    const TAG_KIND: TagKind;
}

impl Taggable for Target {
    type Id = TargetId;
    const TAG_KIND: TagKind = TagKind::Target;
}

impl Taggable for DistributionSet {
    type Id = DistributionSetId;
    const TAG_KIND: TagKind = TagKind::DistributionSet;
}

#[derive(Debug, Clone, Queryable, Deserialize)]
pub struct TagFields {
    pub name: String,
    pub description: Option<String>,
    pub colour: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Tag<On = Target> {
    pub id: TagId,
    pub fields: TagFields,
    pub audit: AuditFields,
    owner_type: PhantomData<On>,
}

impl<On> Tag<On> {
    pub fn new(id: TagId, fields: TagFields, audit: AuditFields) -> Self {
        Self { id, fields, audit, owner_type: PhantomData }
    }
}
