//! Artifact metadata. `crate::artifacts` stores the content.

use crate::domain::audit::{AuditFields, AuditStamp};
use crate::domain::catalog::artifact::Artifact;
use crate::domain::catalog::{ContentDigest, Hashes};
use crate::domain::ids::{ArtifactId, ModuleId, TenantId};
use crate::store::database::with_backend;
use crate::store::schema::{artifacts, modules};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::type_mapping::audit_columns;
use crate::store::{Conn, Result};
use diesel::prelude::*;

/// The soft-deletion state of an artifact.
#[derive(Debug, Clone, Copy, Queryable)]
pub struct Retention {
    /// The artifact or its module is deleted, and the file is retained for ongoing deployments.
    pub is_retained: bool,
    /// The artifact itself is deleted, so the API does not list it.
    pub is_unlisted: bool,
}

type ArtifactRow =
    (ArtifactId, ModuleId, String, i64, (String, String, String), AuditFields, Retention);

pub fn list_module_artifacts(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = ModuleId>,
) -> Result<Vec<(Artifact, Retention)>> {
    use artifacts::{filename, id, md5, module_id, retained, sha1, sha256, size, unlisted};
    let rows: Vec<ArtifactRow> = artifacts::table
        .filter(module_id.in_list(ids))
        .select((
            id,
            module_id,
            filename,
            size,
            (md5, sha1, sha256),
            audit_columns!(artifacts),
            (retained, unlisted),
        ))
        .order(id)
        .load(conn)?;
    Ok(rows.into_iter().map(convert_artifact_row).collect())
}

fn convert_artifact_row(row: ArtifactRow) -> (Artifact, Retention) {
    let (id, module, filename, size, (md5, sha1, sha256), audit, retention) = row;
    let content =
        ContentDigest { size: size.cast_unsigned(), hashes: Hashes { md5, sha1, sha256 } };
    (Artifact { id, module, filename, content, audit }, retention)
}

pub fn insert_artifact(
    conn: &mut Conn,
    tenant: TenantId,
    module: ModuleId,
    name: &str,
    content: &ContentDigest,
    stamp: AuditStamp<'_>,
) -> Result<Artifact> {
    let Hashes { md5, sha1, sha256 } = &content.hashes;
    let row = (
        (artifacts::tenant_id.eq(tenant), artifacts::module_id.eq(module)),
        (artifacts::filename.eq(name), artifacts::size.eq(content.size.cast_signed())),
        (artifacts::md5.eq(md5), artifacts::sha1.eq(sha1), artifacts::sha256.eq(sha256)),
        audit_columns!(artifacts, created stamp),
    );
    let insert = diesel::insert_into(artifacts::table).values(row).returning(artifacts::id);
    let id = with_backend!(conn => insert.get_result(conn))?;
    Ok(Artifact {
        id,
        module,
        filename: name.to_owned(),
        content: content.clone(),
        audit: AuditFields::new(stamp),
    })
}

pub fn delete_artifact(conn: &mut Conn, id: ArtifactId) -> Result<()> {
    diesel::delete(artifacts::table.find(id)).execute(conn)?;
    Ok(())
}

/// Marks the artifacts `ids` as retained. `unlist` is true if the artifacts themselves were
/// deleted, and false if only their module was.
pub fn retain_artifacts(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = ArtifactId>,
    unlist: bool,
) -> Result<()> {
    let changes = (artifacts::retained.eq(true), artifacts::unlisted.eq(unlist));
    diesel::update(artifacts::table.filter(artifacts::id.in_list(ids)))
        .set(changes)
        .execute(conn)?;
    Ok(())
}

/// Renames a retained artifact so that its filename can be reused. The new name contains a slash,
/// so it cannot conflict with an upload.
pub fn release_filename(conn: &mut Conn, id: ArtifactId) -> Result<()> {
    let new_filename = artifacts::filename.eq(format!("replaced/{id}"));
    diesel::update(artifacts::table.find(id)).set(new_filename).execute(conn)?;
    Ok(())
}

/// Ends retention for the artifacts of `module`, and deletes the rows of the unlisted artifacts.
pub fn end_retention(conn: &mut Conn, module: ModuleId) -> Result<()> {
    let module_artifacts = artifacts::table.filter(artifacts::module_id.eq(module));
    diesel::delete(module_artifacts.filter(artifacts::unlisted)).execute(conn)?;
    diesel::update(module_artifacts).set(artifacts::retained.eq(false)).execute(conn)?;
    Ok(())
}

/// Lists the software modules of all tenants that have retained artifacts.
pub fn list_modules_with_retained_artifacts(conn: &mut Conn) -> Result<Vec<(TenantId, ModuleId)>> {
    let retained = artifacts::table.filter(artifacts::retained);
    Ok(retained.select((artifacts::tenant_id, artifacts::module_id)).distinct().load(conn)?)
}

/// Whether an artifact with hash `sha256` is retained or belongs to an undeleted module.
pub fn is_content_referenced(conn: &mut Conn, tenant: TenantId, sha256: &str) -> Result<bool> {
    let references = artifacts::table
        .inner_join(modules::table)
        .filter(artifacts::sha256.eq(sha256))
        .filter(artifacts::tenant_id.eq(tenant))
        .filter(modules::deleted.eq(false).or(artifacts::retained));
    Ok(references.count().get_result::<i64>(conn)? > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::catalog::software_module::SoftwareModule;
    use crate::store::entity::Entity;
    use crate::store::sqlite_backup::SqliteFile;
    use crate::store::test_support::{STAMP, TestTenant};

    #[test]
    fn sql_conditions_for_referenced_content_match_downloadable_artifacts() {
        let hashes = Hashes { md5: "a".into(), sha1: "b".into(), sha256: "c".into() };
        let content = ContentDigest { size: 1, hashes };
        // `unlist` is `None` for an artifact that is not retained.
        for unlist in [None, Some(false), Some(true)] {
            for is_module_deleted in [false, true] {
                let mut tenant = TestTenant::new();
                let module = tenant.insert_module(is_module_deleted);
                let TestTenant { mut conn, id: tenant } = tenant;
                let artifact =
                    insert_artifact(&mut conn, tenant, module, "image", &content, STAMP).unwrap();
                if let Some(unlist) = unlist {
                    retain_artifacts(&mut conn, [artifact.id], unlist).unwrap();
                }

                let module = SoftwareModule::get_by_id(&mut conn, tenant, module).unwrap();
                let is_referenced = is_content_referenced(&mut conn, tenant, "c").unwrap();
                let backup_content = SqliteFile(conn).list_referenced_content().unwrap();

                let is_downloadable = !module.list_downloadable_artifacts().is_empty();
                let case = format!("unlist: {unlist:?}, is_module_deleted: {is_module_deleted}");
                assert_eq!(is_referenced, is_downloadable, "{case}");
                assert_eq!(!backup_content.is_empty(), is_downloadable, "{case}");
            }
        }
    }
}
