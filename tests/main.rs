//! End-to-end tests: a trace, a query and the expected rows. They form one binary, since each binary
//! that links DataFusion costs seconds to build.

mod bad_input;
mod cli;
mod corpus;
mod export;
mod http;
mod linking;
mod properties;
mod recorded;
mod sql;
mod steps;
mod storage;
mod support;
mod xplane;
