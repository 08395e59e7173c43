//! The console in headless Chromium.
//!
//! These need `chromedriver` on the `PATH`, with its Chromium, and `npm ci` in `console/` for axe-core.
//! Each also fails on an error in the browser's console, and on a request to another host.

mod driver;

mod accessibility;
mod auto_refresh;
mod editors;
mod keyboard;
mod uploads;
mod workflow;
