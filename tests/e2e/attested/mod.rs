//! Azure's attested form, on documents that `openssl cms` signs.

mod cases;
mod chains;
mod documents;
mod reload;
