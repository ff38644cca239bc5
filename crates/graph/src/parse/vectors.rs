//! The built-in functions of vectors. A quaternion is `[x, y, z, w]`.

use crate::{Expr, dot};

/// The name, the size of each argument, and the definition. Size 0 means the size of the first argument.
pub(super) type Definition = (&'static str, &'static [usize], fn(&[Vec<Expr>]) -> Vec<Expr>);

pub(super) const FUNCTIONS: [Definition; 8] = [
    ("sum", &[0], |x| vec![x[0].iter().cloned().sum()]),
    ("norm", &[0], |x| vec![dot(&x[0], &x[0]).sqrt()]),
    ("dot", &[0, 0], |x| vec![dot(&x[0], &x[1])]),
    ("cross", &[3, 3], |x| cross(&x[0], &x[1])),
    ("conjugate", &[4], |x| conjugate(&x[0])),
    ("compose", &[4, 4], |x| compose(&x[0], &x[1])),
    ("rotate", &[4, 3], |x| rotate(&x[0], &x[1])),
    ("unrotate", &[4, 3], |x| rotate(&conjugate(&x[0]), &x[1])),
];

fn cross(a: &[Expr], b: &[Expr]) -> Vec<Expr> {
    [(1, 2), (2, 0), (0, 1)].map(|(i, j)| &a[i] * &b[j] - &a[j] * &b[i]).to_vec()
}

fn conjugate(q: &[Expr]) -> Vec<Expr> {
    vec![-&q[0], -&q[1], -&q[2], q[3].clone()]
}

/// Hamilton's product.
fn compose(p: &[Expr], q: &[Expr]) -> Vec<Expr> {
    let vector =
        cross(p, q).into_iter().enumerate().map(|(i, term)| term + &p[3] * &q[i] + &q[3] * &p[i]);
    vector.chain([&p[3] * &q[3] - dot(&p[..3], &q[..3])]).collect()
}

/// `v + 2w(u × v) + 2u × (u × v)`, for a unit quaternion `[u, w]`.
fn rotate(q: &[Expr], v: &[Expr]) -> Vec<Expr> {
    let double_cross: Vec<_> = cross(q, v).iter().map(|term| 2.0 * term).collect();
    cross(q, &double_cross)
        .into_iter()
        .enumerate()
        .map(|(i, term)| term + &v[i] + &q[3] * &double_cross[i])
        .collect()
}
