"""The kernel that the test of memory needs besides."""

from rovedist.fitting.preload import FLAT, SPEC, TRACK
from rovedist.model.habitat import terms_at

terms_at(FLAT, SPEC, TRACK.rows, TRACK.cols, TRACK.conditions)
