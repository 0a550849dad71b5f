"""Feedforward networks, their training and their drawings, as a thin layer on autograd."""

from nn.drawing import *
