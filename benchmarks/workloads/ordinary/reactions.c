/* reactions.rules in C, by the direct method. ./a.out [runs=100] [species=5] */
#include "common.h"
typedef struct { double rate; int n_in, in[2], n_out, out[1]; } Reaction;

int main(int argc, char **argv) {
    long runs = ARG(1, 100), fired = 0, left = 0;
    int species = ARG(2, 5), n = 4 * species, molecules[species];
    double t = cpu(), propensity[n];
    Reaction reactions[n];
    for (int a = 0; a < species; a++) {
        int b = (a + 1) % species, c = (a + 2) % species;
        reactions[4 * a] = (Reaction){4 + a % 5, 0, {0}, 1, {a}};
        reactions[4 * a + 1] = (Reaction){0.1, 1, {a}, 0, {0}};
        reactions[4 * a + 2] = (Reaction){0.2, 1, {a}, 1, {b}};
        reactions[4 * a + 3] = (Reaction){0.01, 2, {a, b}, 1, {c}};
    }
    for (long run = 1; run <= runs; run++) {
        seed_with(run);
        for (int s = 0; s < species; s++) molecules[s] = 20;
        for (double now = 0;; fired++) {
            double total = 0;
            for (int i = 0; i < n; i++) {
                double a = reactions[i].rate;
                for (int k = 0; k < reactions[i].n_in; k++) a *= molecules[reactions[i].in[k]];
                total += propensity[i] = a;
            }
            now += exponential(1 / total);
            if (now > 100) break;
            double u = uniform() * total;
            int chosen = 0;
            while (chosen < n - 1 && (u -= propensity[chosen]) >= 0) chosen++;
            Reaction *r = &reactions[chosen];
            for (int k = 0; k < r->n_in; k++) molecules[r->in[k]]--;
            for (int k = 0; k < r->n_out; k++) molecules[r->out[k]]++;
        }
        for (int s = 0; s < species; s++) left += molecules[s];
    }
    printf("fired %.2f molecules %.4f seconds %.4f\n", (double)fired / runs,
           (double)left / runs / species, cpu() - t);
}
