"""A thin-plate spline under tension through the known cells of a raster."""

from collections.abc import Callable

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

Stencil = dict[tuple[int, int], float]  # factors by offset in rows and columns

_SLOPES: tuple[Stencil, ...] = ({(0, 0): -1, (0, 1): 1}, {(0, 0): -1, (1, 0): 1})
_CURVATURES: tuple[Stencil, ...] = (
    {(0, -1): 1, (0, 0): -2, (0, 1): 1},
    {(-1, 0): 1, (0, 0): -2, (1, 0): 1},
    {(0, 0): 2**0.5, (0, 1): -(2**0.5), (1, 0): -(2**0.5), (1, 1): 2**0.5},
)
_RIM = 2  # cells that a stencil reaches beyond a hole
_ROUGH = 0.7  # change of slope between cells, above which a rim's slope is mostly noise
_ANCHOR = 1e-9  # to the guess; it decides only where a hole has no rim
_TOLERANCE_M = 1e-5
_MOST_ITERATIONS = 100
_SOLVED_DIRECTLY = 2000  # unknowns


def interpolate(
    heights_m: np.ndarray, guess_m: np.ndarray, cell_m: float, tension: np.ndarray | float
) -> np.ndarray:
    """`heights_m` with the spline in those of its holes where `guess_m` has a value.

    Cells that neither has are a free edge. The spline continues the slopes of a smooth rim, and
    only meets a rough one. A slope fades over about 1 / sqrt(tension) cells.
    """
    unknown = np.pad(np.isnan(heights_m) & np.isfinite(guess_m), _RIM)
    if not unknown.any():
        return heights_m
    known = np.pad(heights_m, _RIM, constant_values=np.nan)
    surface = np.where(unknown, np.pad(guess_m, _RIM), known)
    tension = np.pad(np.broadcast_to(np.float32(tension), heights_m.shape), _RIM)
    smoothness = _smoothness(known, _widened(_widened(unknown)), cell_m)
    matrix, forces = _normal_equations(surface, unknown, smoothness, tension)
    cycle = LinearOperator(matrix.shape, _multigrid(matrix, np.argwhere(unknown)), dtype=float)
    tolerance = _TOLERANCE_M * len(forces) ** 0.5
    surface[unknown] += cg(matrix, forces, atol=tolerance, maxiter=_MOST_ITERATIONS, M=cycle)[0]
    return surface[_RIM:-_RIM, _RIM:-_RIM]


def _widened(cells: np.ndarray) -> np.ndarray:
    """With their eight neighbours. SciPy's filters take many times as long."""
    padded = np.pad(cells, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


@numba.njit(cache=True, nogil=True)
def _smoothness(known: np.ndarray, near: np.ndarray, cell_m: float) -> np.ndarray:
    """From 1 on and beside a plane to 0 at noise, trees and walls; 1 unless known and `near`."""
    weights = np.ones(known.shape, np.float32)
    for row in range(_RIM, known.shape[0] - _RIM):
        for col in range(_RIM, known.shape[1] - _RIM):
            if near[row, col] and not np.isnan(known[row, col]):
                bend = np.nan
                for i in range(row - 1, row + 2):
                    for j in range(col - 1, col + 2):
                        across = known[i, j - 1] - 2 * known[i, j] + known[i, j + 1]
                        down = known[i - 1, j] - 2 * known[i, j] + known[i + 1, j]
                        bend = np.fmax(bend, np.fmax(abs(across), abs(down)))
                weights[row, col] = 0 if np.isnan(bend) else 1 / (1 + (bend / _ROUGH / cell_m) ** 4)
    return weights


def _normal_equations(
    surface: np.ndarray, unknown: np.ndarray, smoothness: np.ndarray, tension: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """For the corrections to the unknown cells that leave the least bending and stretching."""
    count, width = int(unknown.sum()), surface.shape[1]
    numbers = np.full(surface.size, -1, np.int32)
    numbers[unknown.ravel()] = np.arange(count)
    origins = np.flatnonzero(_widened(unknown))
    matrix, forces = _ANCHOR * sparse.csr_array(sparse.identity(count)), np.zeros(count)
    for stencil in (*_SLOPES, *_CURVATURES):
        cells = origins[:, None] + [row * width + col for row, col in stencil]
        factors = np.array(list(stencil.values()), float)
        misfits = (surface.flat[cells] * factors).sum(axis=1)
        weights = tension.flat[cells].max(axis=1)
        if stencil in _CURVATURES:
            # Through one known cell, the plate bends as it does inside the hole.
            is_across_rim = (numbers[cells] < 0).sum(axis=1) > 1
            weights = np.where(is_across_rim, smoothness.flat[cells].min(axis=1), 1)
        scale = np.where(np.isfinite(misfits), np.sqrt(weights), 0)
        rows, places = np.nonzero((numbers[cells] >= 0) & (scale[:, None] > 0))
        entries = scale[rows] * factors[places], (rows, numbers[cells[rows, places]])
        design = sparse.csr_array(entries, (len(cells), count))
        matrix += design.T.tocsr() @ design
        forces -= design.T @ (scale * np.nan_to_num(misfits))
    return matrix, forces


def _multigrid(matrix: sparse.csr_array, cells: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """One V-cycle that solves roughly, for unknowns at `cells` (n, 2) of a raster."""
    if len(cells) <= _SOLVED_DIRECTLY:
        ridge = sparse.diags(1e-9 * matrix.diagonal())  # coarse cells may share all their fine ones
        return splu(sparse.csc_matrix(matrix + ridge)).solve
    up, coarse_cells = _prolongation(cells)
    down = up.T.tocsr()
    coarse = _multigrid(down @ matrix @ up, coarse_cells)
    rows = matrix.indptr, matrix.indices, matrix.data, matrix.diagonal()

    def cycle(forces: np.ndarray) -> np.ndarray:
        solution = np.zeros_like(forces)
        _relax(*rows, forces, solution, False)
        solution += up @ coarse(down @ (forces - matrix @ solution))
        _relax(*rows, forces, solution, True)
        return solution

    return cycle


@numba.njit(cache=True, nogil=True)
def _relax(
    starts: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    diagonal: np.ndarray,
    forces: np.ndarray,
    solution: np.ndarray,
    backwards: bool,
) -> None:
    """One Gauss-Seidel sweep."""
    for index in range(len(forces)):
        row = len(forces) - 1 - index if backwards else index
        residual = forces[row]
        for at in range(starts[row], starts[row + 1]):
            residual -= entries[at] * solution[columns[at]]
        solution[row] += residual / diagonal[row]


def _prolongation(cells: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Bilinear interpolation to `cells` from cells of twice the size, and those cells."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.int32)
    rows, cols = np.moveaxis(cells[:, None] // 2 + corners, -1, 0)
    weights = np.where(cells[:, None] % 2 == corners, 0.75, 0.25).prod(axis=-1)
    used = np.zeros((rows.max() + 1, cols.max() + 1), bool)
    used[rows, cols] = True
    numbers = np.cumsum(used, dtype=np.int32).reshape(used.shape) - 1
    starts = np.arange(0, rows.size + 1, 4, dtype=np.int32)
    up = sparse.csr_array((weights.ravel(), numbers[rows, cols].ravel(), starts))
    return up, np.argwhere(used).astype(np.int32)
