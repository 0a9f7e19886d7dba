//! The document, the page and the layer, in process and in a browser.

mod browser;
mod document;
mod generators;
mod harness;
mod layer;
mod page;
mod viewers;
