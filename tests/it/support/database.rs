use diesel::connection::SimpleConnection;
use diesel::sql_types::BigInt;
use diesel::{Connection, PgConnection, RunQueryDsl, SqliteConnection};
use harrier::store::Conn;
use std::path::{Path, PathBuf};

/// A database dedicated to a single test.
pub enum Database {
    Sqlite(PathBuf),
    Postgres { server_url: String, name: String },
}

impl Database {
    pub fn create(data_dir: &Path) -> Self {
        let Ok(server_url) = std::env::var("HARRIER_TEST_POSTGRES") else {
            return Self::create_sqlite(data_dir);
        };
        let name = format!("harrier_test_{:x}", rand::random::<u64>());
        execute_on_postgres(&server_url, &format!("CREATE DATABASE {name}"));
        Self::Postgres { server_url, name }
    }

    pub fn create_sqlite(data_dir: &Path) -> Self {
        Self::Sqlite(data_dir.join("harrier.db"))
    }

    /// Returns the PostgreSQL connection URL, or `None` for SQLite.
    pub fn url(&self) -> Option<String> {
        let Self::Postgres { server_url, name } = self else { return None };
        let mut url = url::Url::parse(server_url).unwrap();
        url.set_path(name);
        Some(url.into())
    }

    /// Executes `sql`, to set up states that the APIs cannot produce within a test's duration.
    pub fn execute_sql(&self, sql: &str) {
        self.open_connection().batch_execute(sql).unwrap();
    }

    pub fn query_scalar(&self, query: &str) -> i64 {
        diesel::dsl::sql::<BigInt>(query).get_result(&mut self.open_connection()).unwrap()
    }

    pub fn open_connection(&self) -> Conn {
        match self {
            Self::Postgres { .. } => {
                Conn::Postgres(PgConnection::establish(&self.url().unwrap()).unwrap())
            }
            Self::Sqlite(path) => {
                let mut conn = SqliteConnection::establish(path.to_str().unwrap()).unwrap();
                conn.batch_execute("PRAGMA busy_timeout = 30000").unwrap();
                Conn::Sqlite(conn)
            }
        }
    }
}

fn execute_on_postgres(url: &str, sql: &str) {
    PgConnection::establish(url).unwrap().batch_execute(sql).unwrap();
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Self::Postgres { server_url, name } = self {
            execute_on_postgres(server_url, &format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}
