"""Time mctx, with the model and the tree compiled together."""

import atexit
import functools
import multiprocessing
import os

import jax
import jax.numpy as jnp
import mctx
from workloads import DISCOUNT, mlp_weights, resnet_weights, root_states, seconds_per_call, tables

PATIENCE = 30  # seconds for one cell, compiling included: the largest would take mctx many minutes


def advance(model, weights, states, actions):
    if model == "table":
        return weights[0][states, actions]
    if model == "resnet":
        convolve = functools.partial(
            jax.lax.conv_general_dilated,
            window_strides=(1, 1),
            padding="SAME",
            dimension_numbers=("NHWC", "OIHW", "NHWC"),
        )
        hidden = states + weights[0][actions][:, None, None]
        for first, second in weights[1]:
            hidden += convolve(jax.nn.relu(convolve(hidden, first)), second)
        return jnp.tanh(hidden)
    return jnp.tanh(jax.nn.relu(weights[0][actions] + states @ weights[1]) @ weights[2])


def predict(model, weights, states):
    if model == "table":
        return weights[1][states], weights[2][states], weights[3][states]
    outputs = (states.reshape(len(states), -1) @ weights[-1]).astype(jnp.float32)
    return outputs[:, :-2], outputs[:, -2], outputs[:, -1]


def time_here(rule, model, batch, actions, simulations):
    def step(weights, key, moves, states):
        states = advance(model, weights, states, moves)
        logits, value, reward = predict(model, weights, states)
        discount = jnp.full_like(value, DISCOUNT)
        return mctx.RecurrentFnOutput(reward=reward, discount=discount, prior_logits=logits, value=value), states

    @jax.jit
    def search(weights, key, states):
        logits, value, _ = predict(model, weights, states)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states)
        if rule == "puct":
            output = mctx.muzero_policy(weights, key, root, step, simulations, dirichlet_fraction=0.0)
        else:
            output = mctx.gumbel_muzero_policy(weights, key, root, step, simulations, gumbel_scale=0.0)
        return output.action, output.action_weights

    source, dtype = {"table": (tables, None), "mlp": (mlp_weights, None), "resnet": (resnet_weights, jnp.bfloat16)}[
        model
    ]
    weights = [jnp.asarray(each, dtype) for each in source(actions)]
    key, states = jax.random.key(0), jnp.asarray(root_states(model, batch), dtype)
    compiled = search.lower(weights, key, states).compile()  # so that no slow call goes on warming up
    return seconds_per_call(lambda: jax.block_until_ready(compiled(weights, key, states)), warm_up=False)


@functools.cache
def _worker():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # a GPU is shared with torch
    pool = multiprocessing.get_context("spawn").Pool(1)
    atexit.register(pool.terminate)
    return pool


def backend():
    return jax.default_backend()


def time_cell(**cell):
    return in_worker(time_here, PATIENCE, **cell)


def in_worker(function, patience, **arguments):
    """The seconds that `function` reports, or infinity if it does not finish in time."""
    try:
        return _worker().apply_async(function, kwds=arguments).get(patience)
    except multiprocessing.TimeoutError:
        _worker().terminate()
        _worker.cache_clear()
        return float("inf")
