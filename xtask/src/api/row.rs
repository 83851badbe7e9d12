//! One row of the API table, and its expansion into functions.

use super::types::{self, Type};
use super::{Core, Function, Param};

/// A C++ prototype with these placeholders:
///
/// - `TYPENAME` in the name and `TYPE` elsewhere: each type given to [`Row::over`];
/// - `OP` in the name: each reduction that the type has;
/// - `[ctx_]` in the name: a form with a leading context and a form without.
pub struct Row {
    prototype: &'static str,
    pub doc: &'static str,
    typenames: Option<&'static str>,
    core: Option<&'static str>,
    c_name: Option<&'static str>,
}

pub const fn row(prototype: &'static str, doc: &'static str) -> Row {
    Row { prototype, doc, typenames: None, core: None, c_name: None }
}

/// One choice for each placeholder of a row.
#[derive(Clone, Copy)]
struct Instance {
    typename: Option<&'static str>,
    reduce_op: Option<&'static str>,
    /// Whether `[ctx_]` is taken, if the row has it.
    ctx: Option<bool>,
}

impl Row {
    /// Repeats the row for each TYPENAME of a list in `types`.
    pub const fn over(mut self, typenames: &'static str) -> Self {
        self.typenames = Some(typenames);
        self
    }

    /// Generates the C export too, as a call of this generic function under `crate::capi`.
    pub const fn calls(mut self, core: &'static str) -> Self {
        self.core = Some(core);
        self
    }

    /// Gives the C name, where it is not the C++ one.
    pub const fn in_c(mut self, c_name: &'static str) -> Self {
        self.c_name = Some(c_name);
        self
    }

    /// The C++ name, placeholders included.
    pub fn name(&self) -> &'static str {
        self.parts().1
    }

    /// The C name, placeholders included.
    pub fn c_name(&self) -> &'static str {
        self.c_name.unwrap_or(self.name())
    }

    pub fn functions(&self) -> Vec<Function> {
        let typenames = match self.typenames {
            Some(list) => list.split_whitespace().map(Some).collect(),
            None => vec![None],
        };
        let ctx_forms: &[_] = match self.name().contains("[ctx_]") {
            true => &[Some(false), Some(true)],
            false => &[None],
        };
        let mut functions = Vec::new();
        for typename in typenames {
            let reduce_ops = match typename.filter(|_| self.name().contains("_OP_")) {
                Some(typename) => types::reduce_ops(typename).iter().copied().map(Some).collect(),
                None => vec![None],
            };
            for reduce_op in reduce_ops {
                for &ctx in ctx_forms {
                    functions.push(self.function(Instance { typename, reduce_op, ctx }));
                }
            }
        }
        functions
    }

    fn function(&self, instance: Instance) -> Function {
        let (result, name, params) = self.parts();
        let ctx = (instance.ctx == Some(true)).then_some("rocshmem_ctx_t ctx");
        let params = ctx.into_iter().chain(params.split_terminator(", "));
        Function {
            name: instance.name(name),
            c_name: instance.name(self.c_name()),
            result: instance.ty(result),
            params: params.map(|text| instance.param(text)).collect(),
            core: self.core.map(|path| Core {
                path,
                reduce_op: instance.reduce_op,
                default_ctx: instance.ctx == Some(false),
            }),
        }
    }

    /// The prototype's result, name and parameter list.
    fn parts(&self) -> (&'static str, &'static str, &'static str) {
        let split = || {
            let (head, params) = self.prototype.strip_suffix(')')?.split_once('(')?;
            let (result, name) = head.rsplit_once(' ')?;
            Some((result, name, params))
        };
        split().unwrap_or_else(|| panic!("malformed prototype `{}`", self.prototype))
    }
}

impl Instance {
    fn name(self, pattern: &str) -> String {
        pattern
            .replace("[ctx_]", if self.ctx == Some(true) { "ctx_" } else { "" })
            .replace("TYPENAME", self.typename.unwrap_or_default())
            .replace("OP", &self.reduce_op.unwrap_or_default().to_lowercase())
    }

    fn ty(self, pattern: &str) -> Type {
        match self.typename {
            Some(typename) => Type::parse(&pattern.replace("TYPE", &types::element_type(typename))),
            None => Type::parse(pattern),
        }
    }

    fn param(self, text: &'static str) -> Param {
        let (declaration, default) = match text.split_once(" = ") {
            Some((declaration, default)) => (declaration, Some(default)),
            None => (text, None),
        };
        let (ty, name) = declaration.rsplit_once(' ').expect("a parameter has a type and a name");
        Param { name, ty: self.ty(ty), default }
    }
}
