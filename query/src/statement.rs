//! SQL text to one statement, within limits and with its parameters bound.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Value, ValueWithSpan, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::{Error, Param, Query};

const MAX_SQL_BYTES: usize = 1 << 20;
/// The parser and the planner recurse once for each operator in a chain.
const MAX_OPERATORS: usize = 4000;

pub(crate) const READ_ONLY: &str = "SQL here is read-only: only SELECT, EXPLAIN, DESCRIBE and SHOW are allowed";

pub(crate) fn parse(query: &Query, state: &SessionState) -> Result<Statement, Error> {
    // Editors begin a saved file with a byte order mark.
    let sql = query.sql.trim_start_matches('\u{feff}');
    check_size(sql)?;
    let mut statement = state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
    let mut inner = &mut statement;
    while let Statement::Explain(explain) = inner {
        inner = &mut explain.statement;
    }
    let Statement::Statement(inner) = inner else {
        return Err(Error::Sql(READ_ONLY.to_owned()));
    };
    match inner.visit(&mut Binder(&query.params)) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(statement),
    }
}

fn check_size(sql: &str) -> Result<(), Error> {
    if sql.len() > MAX_SQL_BYTES {
        return Err(Error::Sql(format!("the SQL is longer than {MAX_SQL_BYTES} bytes")));
    }
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().map_err(|error| Error::Sql(error.to_string()))?;
    let is_operator = |token: &&Token| match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Whitespace(_) | Token::Comma | Token::Period | Token::LParen | Token::RParen => false,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => false,
        _ => true,
    };
    if tokens.iter().filter(is_operator).count() > MAX_OPERATORS {
        let message = format!("the SQL has over {MAX_OPERATORS} operators and keywords: use IN for a list of values");
        return Err(Error::Sql(message));
    }
    Ok(())
}

/// Puts literals in place of parameters. DataFusion would bind them only after planning, which is
/// too late for the arguments of a table function.
struct Binder<'a>(&'a HashMap<String, Param>);

impl VisitorMut for Binder<'_> {
    type Break = Error;

    fn pre_visit_value(&mut self, ValueWithSpan { value, span }: &mut ValueWithSpan) -> ControlFlow<Error> {
        let Value::Placeholder(name) = value else {
            return ControlFlow::Continue(());
        };
        *value = match name.strip_prefix('$').and_then(|name| self.0.get(name)) {
            Some(Param::Null) => Value::Null,
            Some(Param::Bool(value)) => Value::Boolean(*value),
            Some(Param::Int(value)) => Value::Number(value.to_string(), false),
            Some(Param::Float(value)) => Value::Number(format!("{value:?}"), false),
            Some(Param::Text(text)) => Value::SingleQuotedString(text.clone()),
            None => {
                let (line, column) = (span.start.line, span.start.column);
                return ControlFlow::Break(Error::Sql(format!(
                    "the parameter {name} has no value (at line {line}, column {column}): \
                     write $1 or $name, and give its value in `params`"
                )));
            }
        };
        ControlFlow::Continue(())
    }
}
