import math
import pickle
import re

import numpy as np
import pytest
from sklearn.decomposition import SparseCoder
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from alista_fast.sklearn import SparseDecoder

pytestmark = pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")  # Training is cut short.

QUICK = {"layers": 2, "steps": 2, "snr_db": math.inf}


def unit_rows(components, features):
    atoms = np.random.default_rng(0).standard_normal((components, features))
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


ATOMS = unit_rows(64, 32)
CODES = np.random.default_rng(1).permuted(np.tile([1.5, -1.0, *[0] * 62], (60, 1)), axis=1)
X = CODES @ ATOMS
SETTINGS = {"sparsity": 0.04, "snr_db": math.inf, "steps": 20}


def check_name(check):
    return check.func.__name__


CHECKS = [check for _, check in estimator_checks_generator(SparseDecoder(unit_rows(5, 3)))]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("check", CHECKS, ids=check_name)
def test_estimator_checks(check):
    # Each check makes its own X, so the dictionary has to fit it, as SparseCoder's has to.
    for features in (3, 2, 4, 5, 10, 1):
        try:
            return check(SparseDecoder(unit_rows(5, features), **QUICK))
        except (AssertionError, ValueError) as error:
            if not re.search("but the dictionary has shape", f"{error} {error.__cause__}"):
                raise
    pytest.fail("no dictionary fits this check's X")


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("split_sign", [False, True])
def test_it_stands_in_for_sparse_coder(split_sign):
    theirs = SparseCoder(ATOMS, transform_n_nonzero_coefs=2, split_sign=split_sign)
    ours = SparseDecoder(ATOMS, split_sign=split_sign, **SETTINGS)
    unfitted, codes = ours.transform(X), ours.fit_transform(X)
    np.testing.assert_array_equal(unfitted, codes)
    np.testing.assert_allclose(codes, theirs.transform(X), atol=1e-3)
    np.testing.assert_allclose(ours.inverse_transform(codes), X, atol=1e-3)
    assert len(ours.get_feature_names_out()) == codes.shape[1]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).transform(X), codes)


def test_it_can_be_searched_in_a_pipeline():
    labels = CODES.argmax(axis=1) < 32
    pipeline = make_pipeline(SparseDecoder(ATOMS, **SETTINGS), LogisticRegression(alpha=0.01))
    grid = {"sparsedecoder__layers": np.array([16]), "sparsedecoder__split_sign": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, labels)
    assert search.score(X, labels) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_positive_codes_and_data_frames():
    coder = SparseDecoder(ATOMS, positive_code=True, **QUICK).set_output(transform="pandas")
    codes = coder.fit_transform(X)
    assert codes.columns[1] == "sparsedecoder1"
    assert codes.to_numpy().min() == 0 < codes.to_numpy().max()


def test_samples_without_a_sparse_code_are_reported():
    noise = np.random.default_rng(2).standard_normal((3, 32))
    with pytest.warns(ConvergenceWarning, match="3 of 63 samples"):
        SparseDecoder(ATOMS, **SETTINGS).transform(np.vstack((X, noise)))


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="atoms are the dictionary's rows"):
        SparseDecoder(ATOMS.T).fit(X)
    with pytest.raises(ValueError, match="32 features, but the codes have 64"):
        SparseDecoder(ATOMS).inverse_transform(X)
