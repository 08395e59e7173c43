//! Pagination, query parameters and response helpers shared by the management API's resources.

use super::extractors::ApiRequest;
use crate::domain::error::DomainError;
use crate::domain::fiql;
use crate::domain::pagination::{ListParams, Page, SoftDeletedMode, parse_sort_keys};
use crate::domain::time::Timestamp;
use crate::http::links::{Links, Url};
use crate::service::listing::{EntityId, Listable};
use crate::service::{Result, catalog};
use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// The query string that hawkBit uses in links to collections.
pub const FIRST_PAGE_QUERY: &str = "offset=0&limit=50";
pub const NEWEST_PAGE_QUERY: &str = "offset=0&limit=50&sort=id%3ADESC";

const DEFAULT_LIMIT: i64 = 50;
const MAX_LIMIT: i64 = 500;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// A FIQL filter, such as `name==edge-*;updateStatus==error`.
    q: Option<String>,
    /// The sort order, such as `name:ASC,id:DESC`.
    sort: Option<String>,
    offset: Option<i64>,
    /// The page size: 50 by default, and at most 500.
    limit: Option<i64>,
}

impl ListQuery {
    pub fn to_list_params(&self) -> Result<ListParams, DomainError> {
        fn filter_blank_text(text: Option<&String>) -> Option<&str> {
            text.map(String::as_str).filter(|text| !text.trim().is_empty())
        }
        Ok(ListParams {
            filter: filter_blank_text(self.q.as_ref()).map(fiql::Query::parse).transpose()?,
            sort: filter_blank_text(self.sort.as_ref())
                .map(parse_sort_keys)
                .transpose()?
                .unwrap_or_default(),
            is_reversed: false,
            count_limit: None,
            offset: self.offset.unwrap_or(0).max(0),
            limit: self
                .limit
                .filter(|limit| *limit > 0)
                .map_or(DEFAULT_LIMIT, |limit| limit.min(MAX_LIMIT)),
        })
    }
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeletedQuery {
    #[param(inline)]
    soft_deleted_mode: Option<SoftDeletedMode>,
}

impl DeletedQuery {
    pub fn to_deleted_mode(&self) -> SoftDeletedMode {
        self.soft_deleted_mode.unwrap_or_default()
    }
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DetailQuery {
    /// With `full`, each item includes all of its links.
    representation: Option<String>,
}

impl DetailQuery {
    pub fn to_detail_level(&self) -> DetailLevel {
        match &self.representation {
            Some(mode) if mode.eq_ignore_ascii_case("full") => DetailLevel::Full,
            _ => DetailLevel::Brief,
        }
    }
}

/// The level of detail of a response. `Brief`, the default in lists, has only the `self` link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DetailLevel {
    Brief,
    Full,
}

impl DetailLevel {
    pub fn build_links(self, self_url: &Url, add_links: impl FnOnce(Links) -> Links) -> Links {
        let links = Links::default().with_link("self", self_url.clone().into_link());
        if self == Self::Full { add_links(links) } else { links }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Paged<T> {
    content: Vec<T>,
    total: i64,
    size: usize,
}

impl<T> Paged<T> {
    pub fn from_page<Item>(page: Page<Item>, to_view: impl FnMut(Item) -> T) -> Self {
        Self {
            size: page.items.len(),
            total: page.total,
            content: page.items.into_iter().map(to_view).collect(),
        }
    }
}

/// The inputs of a [`View`] other than its entity.
pub struct ViewContext {
    pub api_url: Url,
    /// The time for which time-dependent fields, such as `nextStartAt`, are computed.
    pub now: Timestamp,
}

/// An API representation that can be built from its entity and a [`ViewContext`].
pub trait View: Serialize {
    type Entity: Listable;

    fn new(entity: Self::Entity, context: &ViewContext, detail: DetailLevel) -> Self;

    fn from_entities(entities: Vec<Self::Entity>, context: &ViewContext) -> Vec<Self>
    where
        Self: Sized,
    {
        entities.into_iter().map(|entity| Self::new(entity, context, DetailLevel::Brief)).collect()
    }
}

impl ApiRequest {
    pub fn build_view_context(&self) -> ViewContext {
        ViewContext { api_url: self.api_url.clone(), now: self.actor().now() }
    }

    pub async fn respond_with_entity<V: View>(
        &self,
        id: EntityId<V::Entity>,
    ) -> Result<HttpResponse> {
        let entity = self.call_service(move |app, actor| app.get_entity(actor, id)).await?;
        self.respond_ok(&V::new(entity, &self.build_view_context(), DetailLevel::Full))
    }

    pub async fn respond_with_entities<V: View>(
        &self,
        query: &ListQuery,
        deleted: Option<SoftDeletedMode>,
    ) -> Result<HttpResponse> {
        let list_params = query.to_list_params()?;
        let page = self
            .call_service(move |app, actor| {
                catalog::list_entities(app, actor, deleted, &list_params)
            })
            .await?;
        self.respond_with_page::<V>(page, DetailLevel::Brief)
    }

    pub fn respond_with_page<V: View>(
        &self,
        page: Page<V::Entity>,
        detail: DetailLevel,
    ) -> Result<HttpResponse> {
        let context = self.build_view_context();
        self.respond_ok(&Paged::from_page(page, |entity| V::new(entity, &context, detail)))
    }
}
