"""Monte-Carlo reinforcement learning and evolution strategies on a C++/OpenMP core."""

from typing import TYPE_CHECKING

from mcext._lazy import lazy_exports

if TYPE_CHECKING:
    from mcext import compat as compat
    from mcext import envs as envs
    from mcext import plot as plot
    from mcext._config import show_config as show_config
    from mcext.es.cma import CMAES as CMAES
    from mcext.es.elite_cma import EliteCMA as EliteCMA
    from mcext.es.genetic import GA as GA
    from mcext.es.lm_ma import LMMAES as LMMAES
    from mcext.es.minimization import minimize as minimize
    from mcext.es.natural import NES as NES
    from mcext.es.natural import PGPE as PGPE
    from mcext.es.natural import SNES as SNES
    from mcext.es.natural import OpenAIES as OpenAIES
    from mcext.es.scipy_adapter import scipy_method as scipy_method
    from mcext.es.sep_cma import SepCMAES as SepCMAES
    from mcext.es.simple import SimpleES as SimpleES
    from mcext.es.strategy import Strategy as Strategy
    from mcext.es.xnes import XNES as XNES
    from mcext.estimate import Estimate as Estimate
    from mcext.policy.network import Policy as Policy
    from mcext.policy.objective import PolicyObjective as PolicyObjective
    from mcext.policy.result import SearchResult as SearchResult
    from mcext.policy.searching import search as search
    from mcext.policy.simulator import Simulator as Simulator
    from mcext.rl.comparison import Comparison as Comparison
    from mcext.rl.comparison import compare as compare
    from mcext.rl.control import Control as Control
    from mcext.rl.control import control as control
    from mcext.rl.episodes import Episodes as Episodes
    from mcext.rl.evaluation import evaluate as evaluate
    from mcext.rl.expectation import expectation as expectation
    from mcext.rl.mdp import MDP as MDP
    from mcext.rl.policies import epsilon_greedy as epsilon_greedy
    from mcext.rl.prediction import predict as predict
    from mcext.rl.reading import read_episodes as read_episodes
    from mcext.rl.reading import read_policy as read_policy
    from mcext.rl.sampling import sample as sample
    from mcext.rl.solving import Solution as Solution
    from mcext.rl.solving import solve as solve
    from mcext.rl.values import Values as Values
else:
    __getattr__, __dir__, __all__ = lazy_exports(
        __name__,
        {
            "_config": ["show_config"],
            "es.cma": ["CMAES"],
            "es.elite_cma": ["EliteCMA"],
            "es.genetic": ["GA"],
            "es.lm_ma": ["LMMAES"],
            "es.minimization": ["minimize"],
            "es.natural": ["NES", "PGPE", "SNES", "OpenAIES"],
            "es.scipy_adapter": ["scipy_method"],
            "es.sep_cma": ["SepCMAES"],
            "es.simple": ["SimpleES"],
            "es.strategy": ["Strategy"],
            "es.xnes": ["XNES"],
            "estimate": ["Estimate"],
            "policy.network": ["Policy"],
            "policy.objective": ["PolicyObjective"],
            "policy.result": ["SearchResult"],
            "policy.searching": ["search"],
            "policy.simulator": ["Simulator"],
            "rl.comparison": ["Comparison", "compare"],
            "rl.control": ["Control", "control"],
            "rl.episodes": ["Episodes"],
            "rl.evaluation": ["evaluate"],
            "rl.expectation": ["expectation"],
            "rl.mdp": ["MDP"],
            "rl.policies": ["epsilon_greedy"],
            "rl.prediction": ["predict"],
            "rl.reading": ["read_episodes", "read_policy"],
            "rl.sampling": ["sample"],
            "rl.solving": ["Solution", "solve"],
            "rl.values": ["Values"],
        },
        ["compat", "envs", "plot"],
    )
