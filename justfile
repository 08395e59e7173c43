# Tasks for contributors. None of them needs root, except `ci`.

# List the tasks.
default:
    @just --list

# Run the formatter check, clippy and the unit tests.
check:
    cargo fmt --check
    cargo clippy --locked --all-targets -- -D warnings
    cargo test --lib

# Run the tests whose names contain FILTER, on SQLite or on HARRIER_TEST_POSTGRES.
test *FILTER:
    cargo test -- {{ FILTER }}

# Check the types of the console's JavaScript.
check-console:
    npm ci --prefix console --no-audit --no-fund
    npm run --prefix console check

# Build the source documentation, and fail on a warning.
doc *FLAGS:
    RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps --document-private-items --lib {{ FLAGS }}

# Check licences, sources and, over the network, security advisories. Needs cargo-deny.
deny:
    cargo deny check

# Regenerate api-spec/ and the snapshots for the selected database. Review the diff.
update-snapshots:
    UPDATE_API_SPEC=1 INSTA_UPDATE=always cargo test --test it -- management::openapi formats::

# Install the external programs, and run every check and test on both databases.
ci:
    .ci/run
