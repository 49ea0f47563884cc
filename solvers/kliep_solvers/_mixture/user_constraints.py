"""From a user's cvxpy constraints on every weight to cones on the few basis functions.

cvxpy states them in conic form once, on the weights. Those are linear in the mixture, so one
product moves the form onto it. A long norm then shrinks to as many rows as there are columns.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import add, is_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._backends.cones import ConeForm, Cones, merged
from .._backends.containment import BACKEND_LOCK
from .._numerics import Floats, Indices
from .constraints import Conic, Linear, Ownership
from .rows import KernelRows, reduce_rows, relative_kernel

if TYPE_CHECKING:
    import cvxpy as cp

_MAX_ROWS = 2_000_000  # cvxpy takes about 300 bytes for each weight
_MAX_CONSTRAINTS = 2000  # and about a millisecond for each constraint
_MAX_ENTRIES = 30_000_000  # of the form on the mixture: 240 MB
_MAX_AUXILIARY = 50_000  # variables; each step's program has them all, and takes seconds
_CHUNK_CELLS = 4_000_000  # of the basis functions at the training rows, held at one time
_CANCELLED = 1e-11  # of a row's terms: what rounding leaves of a sum that is 0, such as sum(w) - n
_BALANCING_ROUNDS = 3  # enough to carry a scale through a chain of auxiliary variables

_EXAMPLE = "such as [cp.sum(w[:10]) <= 5]"


class _Stated(NamedTuple):
    """cvxpy's conic form: ``constant - on_weights @ w - auxiliary @ u`` lies in the cones."""

    on_weights: Any
    auxiliary: Any
    constant: Floats
    cones: tuple[Cones, ...]
    owner: Indices


def user_constraints(
    state: Callable[[Any], Any], kernel: Floats | KernelRows, log_mass: Floats
) -> list[Linear | Conic]:
    """Call the user's function, and return its constraints in groups that share no variable."""
    import cvxpy as cp

    _check_limit(kernel.shape[0], _MAX_ROWS, "training rows", "Fit on a sample of them.")
    weights = cp.Variable(kernel.shape[0], name="w")
    try:
        returned = state(weights)
    except Exception as error:
        error.add_note(
            "This came from the function given as constraints. KLIEP calls it with the weights and "
            "X_train. Use cvxpy's functions on the weights, and .to_numpy() on a table's columns."
        )
        raise
    named = _named(returned)
    if not named:
        return []
    stated = _conic_form(named, weights)
    _check_limit(
        len(stated.constant) * len(log_mass),
        _MAX_ENTRIES,
        "conic rows x centres",
        "Use fewer centres or rows, or min_weight, max_weight and min_effective_share.",
    )
    _check_limit(
        stated.auxiliary.shape[1],
        _MAX_AUXILIARY,
        "auxiliary variables",
        "cvxpy adds one for each row under abs, square, entr and the like. Use fewer rows, "
        "cp.norm or cp.sum_squares, or plain bounds.",
    )
    matrix = _on_mixture(stated.on_weights, kernel, log_mass)
    matrix -= stated.constant[:, None]
    terms = abs(stated.on_weights).sum(axis=1) + np.abs(stated.constant)
    stated = _substituted(stated, matrix, terms)
    matrix[np.abs(matrix) < _CANCELLED * terms[:, None]] = 0
    return list(_groups(stated, matrix, terms, list(named)))


def _check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    if size > limit:
        raise ValueError(f"constraints may have at most {limit:,} {what}, got {size:,}. {remedy}")


def _named(returned: Any) -> "dict[str, cp.Constraint]":
    """Check what the user's function returned: a constraint, or a list or dict of them."""
    import cvxpy as cp

    if isinstance(returned, cp.Constraint):
        returned = [returned]
    if not isinstance(returned, Mapping | list | tuple | Iterator):
        raise ValueError(
            f"constraints must return a list of cvxpy constraints, {_EXAMPLE}; "
            f"it returned {type(returned).__name__}."
        )
    items = returned.items() if isinstance(returned, Mapping) else enumerate(returned)
    named = {
        f"constraints[{key.item() if isinstance(key, np.generic) else key!r}]": constraint
        for key, constraint in items
    }
    _check_limit(len(named), _MAX_CONSTRAINTS, "entries", "State many as one, with a matrix.")
    for name, constraint in named.items():
        if not isinstance(constraint, cp.Constraint):
            kind = type(constraint).__name__
            raise ValueError(f"{name} must be a cvxpy constraint, {_EXAMPLE}; got {kind}.")
        if any(parameter.value is None for parameter in constraint.parameters()):
            raise ValueError(f"{name} has a cvxpy Parameter without a value. Give it one.")
        values = (leaf.value for leaf in constraint.constants() + constraint.parameters())
        if any(np.isnan(v.data if sparse.issparse(v) else v).any() for v in values):
            raise ValueError(f"{name} holds NaN. Fill or leave out the missing values.")
        whole = (v.attributes["integer"] or v.attributes["boolean"] for v in constraint.variables())
        if any(whole) or isinstance(constraint, cp.FiniteSet):
            raise ValueError(f"{name} needs whole numbers, so it is not convex. Allow fractions.")
        if not constraint.is_dcp():
            raise ValueError(
                f"{name} is not convex by cvxpy's rules (DCP). Write it as convex <= concave, or "
                "affine == affine. The mean weight is 1, so a ratio to sum(w) needs no division."
            )
    return named


def _conic_form(named: "dict[str, cp.Constraint]", weights: "cp.Variable") -> _Stated:
    import cvxpy as cp

    definitions: list[cp.Constraint] = []
    constraints = [_with_totals_named(constraint, definitions) for constraint in named.values()]
    # The objective only keeps the weights among the variables.
    program = cp.Problem(cp.Minimize(weights[0]), constraints + definitions)
    with BACKEND_LOCK, np.errstate(invalid="ignore"):  # cvxpy multiplies infinite bounds by 0
        data, _, inverses = program.get_problem_data("CLARABEL", ignore_dpp=True)
    dims, stuffed = data["dims"], data["param_prob"]
    if dims.pnd:
        raise ValueError("constraints cannot hold PowConeND. State it with cp.geo_mean.")
    position = {constraint.id: index for index, constraint in enumerate(constraints)}
    for renamed in filter(None, (getattr(step, "cons_id_map", None) for step in inverses)):
        position = {renamed.get(old, old): index for old, index in position.items()}
    sizes = [
        (c.size + c.shape[0]) // 2 if isinstance(c, cp.PSD) else c.size for c in stuffed.constraints
    ]
    cones = [
        Cones("zero", dims.zero),
        Cones("nonneg", dims.nonneg),
        *(Cones("soc", 1, size) for size in dims.soc),
        *(Cones("psd", 1, order * (order + 1) // 2) for order in dims.psd),
        Cones("exp", dims.exp, 3),
        *(Cones("power", 1, 3, power) for power in dims.p3d),
    ]
    matrix, first = sparse.csc_array(data["A"]), stuffed.var_id_to_col[weights.id]
    constant, inequality = np.array(data["b"]), np.arange(dims.zero, dims.zero + dims.nonneg)
    unlimited = inequality[constant[inequality] == np.inf]
    matrix.data[np.isin(matrix.indices, unlimited)], constant[unlimited] = 0, 1
    if not (np.isfinite(constant).all() and np.isfinite(matrix.data).all()):
        raise ValueError(
            "constraints hold an infinite number, other than a bound that is no limit."
        )
    matrix.eliminate_zeros()
    own = np.arange(first, first + weights.size)
    return _Stated(
        matrix[:, own].tocsr(),
        matrix[:, np.delete(np.arange(matrix.shape[1]), own)].tocsr(),
        constant,
        merged(run for run in cones if run.number),
        np.repeat([position.get(c.id, -1) for c in stuffed.constraints], sizes),
    )


def _with_totals_named(node: Any, definitions: "list[cp.Constraint]") -> Any:
    """Give a variable to each sum that is repeated for every row, as in ``w - cp.mean(w)``.

    cvxpy would write the sum out each time, which takes the square of the rows.
    """
    import cvxpy as cp
    from cvxpy.atoms.affine.promote import Promote

    if isinstance(node, cp.constraints.Inequality | cp.constraints.Equality):
        difference = _with_totals_named(node.expr, definitions)
        return difference == 0 if isinstance(node, cp.constraints.Equality) else difference <= 0
    args = [_with_totals_named(arg, definitions) for arg in node.args]
    if (
        isinstance(node, Promote)
        and node.is_affine()
        and not (node.is_constant() or node.is_nonneg() or node.is_nonpos())
    ):
        total = cp.Variable(args[0].shape)
        definitions.append(total == args[0])
        args = [total]
    return node if all(map(is_, args, node.args)) else node.copy(args)


def _substituted(stated: _Stated, matrix: Floats, terms: Floats) -> _Stated:
    """Write each variable that only names a sum back into ``matrix`` and ``terms``."""
    auxiliary, first = stated.auxiliary, stated.cones[0]
    rows = np.arange(first.number if first.kind == "zero" else 0)
    rows = rows[(stated.owner[rows] < 0) & (np.diff(auxiliary.indptr)[rows] == 1)]
    if not len(rows):
        return stated
    columns, unique = np.unique(auxiliary[rows].indices, return_index=True)
    rows = rows[unique]
    uses = auxiliary[:, columns] @ sparse.diags_array(1 / auxiliary[rows].data)
    matrix -= uses @ matrix[rows]
    terms += abs(uses) @ terms[rows]
    others = np.delete(np.arange(auxiliary.shape[1]), columns)
    return stated._replace(auxiliary=auxiliary[:, others])


def _on_mixture(on_weights: Any, kernel: Floats | KernelRows, log_mass: Floats) -> Floats:
    """Multiply by the basis functions at the training rows, a few of them in each pass."""
    n_rows, n_basis = kernel.shape
    product = np.empty((on_weights.shape[0], n_basis))
    passes = min(n_basis, 1 + n_rows * n_basis // _CHUNK_CELLS)
    for columns in np.array_split(np.arange(n_basis), passes):
        blocks = reduce_rows(kernel, None, partial(_basis, log_mass[columns]), add, columns)
        product[:, columns] = on_weights @ np.concatenate(blocks)
    return product


def _basis(log_mass: Floats, log_kernel: Floats, share: Floats) -> list[Floats]:
    return [relative_kernel(log_kernel, log_mass)]


def _groups(
    stated: _Stated, matrix: Floats, terms: Floats, names: list[str]
) -> Iterator[Linear | Conic]:
    """Split the rows where neither a cone, a variable nor one of the user's constraints spans."""
    run_of_cone = np.repeat(np.arange(len(stated.cones)), [run.number for run in stated.cones])
    sizes = np.array([run.size for run in stated.cones])[run_of_cone]
    cone, owned = np.repeat(np.arange(len(sizes)), sizes), np.flatnonzero(stated.owner >= 0)
    size = np.minimum(terms, np.maximum(matrix.max(axis=1), -matrix.min(axis=1)))
    second_order = np.array([run.kind == "soc" for run in stated.cones])[run_of_cone] & (sizes > 2)
    heads = (np.cumsum(sizes) - sizes)[second_order]
    auxiliary = _even_products(matrix, stated.auxiliary, size, cone, heads[stated.owner[heads] < 0])
    auxiliary, unit = _balanced(auxiliary, np.sqrt(np.bincount(cone, size**2)), cone)
    matrix *= unit[:, None]

    entries = auxiliary.tocoo()
    first_name, nodes = (
        len(sizes) + auxiliary.shape[1],
        len(sizes) + auxiliary.shape[1] + len(names),
    )
    loose = np.setdiff1d(cone[sizes[cone] == 1], cone[np.append(entries.row, owned)])
    ends = (
        np.concatenate([cone[entries.row], cone[owned], loose]),
        np.concatenate(
            [
                len(sizes) + entries.col,
                first_name + stated.owner[owned],
                loose[:1].repeat(len(loose)),
            ]
        ),
    )
    links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(nodes, nodes))
    group = connected_components(links, directed=False)[1][cone]
    order = np.argsort(group, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
    for rows in sorted(parts, key=lambda rows: stated.owner[rows].max()):
        runs, counts = np.unique(run_of_cone[np.unique(cone[rows])], return_counts=True)
        cones = [stated.cones[r]._replace(number=int(n)) for r, n in zip(runs, counts, strict=True)]
        own = auxiliary[rows]
        own = own[:, np.unique(own.indices)] if own.nnz else None
        form = ConeForm(matrix[rows], tuple(cones), own)
        owners, owner = np.unique(np.append(-1, stated.owner[rows]), return_inverse=True)
        # Rows without an owner are a function's domain, such as w >= 0 under a logarithm.
        called = tuple(names[index] for index in owners[1:]) or ("constraints",)
        if len(owners) == 1 and own is None and not form.matrix.any():
            continue  # a definition that was substituted
        if form.is_linear:
            yield Linear(called[0], form.matrix, unit[rows])
        else:
            kept, form = _shortened(form)
            yield Conic(form, Ownership(called, owner[1:][kept] - 1, unit[rows][kept]))


def _even_products(
    matrix: Floats, auxiliary: Any, size: Floats, cone: Indices, heads: Indices
) -> Any:
    """Even out the factors of each square, in ``matrix`` and ``size``; return the new auxiliary.

    cvxpy states ``v @ v <= p * t`` as the cone ``(p + t, p - t, 2 v)`` with ``p = 1``. A large
    ``t`` would cost a backend its digits, so ``p`` grows to the size of ``v`` as ``t`` shrinks.
    """
    squares = size**2
    squares[np.append(heads, heads + 1)] = 0
    for sign in (1, -1):
        cancels = abs(auxiliary[heads] + sign * auxiliary[heads + 1]).sum(axis=1) == 0
        rows = heads[cancels & (np.diff(auxiliary.indptr)[heads] > 0)]
        p, t = ((matrix[rows] + side * matrix[rows + 1]) / 2 for side in (sign, -sign))
        tail, known = np.sqrt(np.bincount(cone, squares))[cone[rows]] / 2, np.abs(p).max(axis=1)
        factor = np.divide(tail, known, out=np.ones(len(rows)), where=tail * known > 0)
        p, t = p * factor[:, None], t / factor[:, None]
        matrix[rows], matrix[rows + 1] = p + t, sign * (p - t)
        size[rows], size[rows + 1] = known * factor, 0
        shrink = np.ones(len(size))
        shrink[rows] = shrink[rows + 1] = 1 / factor
        auxiliary = (sparse.diags_array(shrink) @ auxiliary).tocsr()
    return auxiliary


def _balanced(auxiliary: Any, cone_size: Floats, cone: Indices) -> tuple[Any, Floats]:
    """Return the auxiliary matrix and a factor for each row, which bring all terms to about 1.

    A cone's rows share their factor. Backends fail on a table's own units, such as cents.
    """
    starts, size = np.flatnonzero(np.diff(cone, prepend=-1)), cone_size[cone]
    if not auxiliary.nnz:
        return auxiliary, 1 / np.where(size > 0, size, 1)
    # A variable is the least that fills a cone of known size, and then sizes the others.
    magnitude, variable = abs(auxiliary), np.zeros(auxiliary.shape[1])
    for _ in range(_BALANCING_ROUNDS):
        unit = np.divide(1, size, out=np.zeros(len(size)), where=size > 0)
        largest = (sparse.diags_array(unit) @ magnitude).max(axis=0).toarray().ravel()
        np.divide(1, largest, out=variable, where=(largest > 0) & (variable == 0))
        size = np.where(size > 0, size, np.maximum.reduceat(magnitude @ variable, starts)[cone])
    unit, variable = 1 / np.where(size > 0, size, 1), np.where(variable > 0, variable, 1)
    return (sparse.diags_array(unit) @ auxiliary @ sparse.diags_array(variable)).tocsr(), unit


def _shortened(form: ConeForm) -> tuple[Indices, ConeForm]:
    """Replace the long tail of each second-order cone by its triangular factor, of equal norm."""
    plain = np.diff(form.auxiliary_block().indptr) == 0
    keep, cones = np.ones(len(form), dtype=bool), []
    for run, rows in form.split(np.arange(len(form))):
        if run.kind != "soc" or run.size <= form.matrix.shape[1] + 1:
            cones.append(run)
            continue
        for cone in rows:
            tail = cone[1:][plain[cone[1:]]]
            factor = np.linalg.qr(form.matrix[tail], mode="r")
            form.matrix[tail[: len(factor)]], keep[tail[len(factor) :]] = factor, False
            cones.append(Cones("soc", 1, int(keep[cone].sum())))
    kept = np.flatnonzero(keep)
    auxiliary = None if form.auxiliary is None else form.auxiliary[kept]
    return kept, ConeForm(form.matrix[kept], merged(cones), auxiliary)
