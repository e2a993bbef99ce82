/* drift.rules in C. Parents are found by bisecting the running total of fitness.
   ./a.out [runs=15] [population=200] */
#include "common.h"
enum { GENERATIONS = 100, LOCI = 50 };
static const double ADVANTAGE = 0.03, MUTATION = 0.002;
typedef struct { char genes[LOCI]; } Organism;

static int parent(const double *running, int n) {
    double u = uniform() * running[n - 1];
    int low = 0, high = n - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (running[middle] > u) high = middle; else low = middle + 1;
    }
    return low;
}

int main(int argc, char **argv) {
    long runs = ARG(1, 15);
    int n = ARG(2, 200);
    double t = cpu(), good = 0, diversity = 0, running[n];
    Organism *adults = malloc(n * sizeof *adults), *young = malloc(n * sizeof *young);
    for (long run = 1; run <= runs; run++) {
        seed_with(run);
        for (int i = 0; i < n; i++)
            for (int l = 0; l < LOCI; l++) adults[i].genes[l] = uniform() < 0.2;
        for (int generation = 0; generation < GENERATIONS; generation++) {
            double total = 0;
            for (int i = 0; i < n; i++) {
                int count = 0;
                for (int l = 0; l < LOCI; l++) count += adults[i].genes[l];
                running[i] = total += pow(1 + ADVANTAGE, count);
            }
            for (int i = 0; i < n; i++) {
                int mother = parent(running, n), father = parent(running, n), cut = below(LOCI + 1);
                memcpy(young[i].genes, adults[mother].genes, cut);
                memcpy(young[i].genes + cut, adults[father].genes + cut, LOCI - cut);
                for (int l = 0; l < LOCI; l++) if (uniform() < MUTATION) young[i].genes[l] ^= 1;
            }
            Organism *spare = adults;
            adults = young, young = spare;
        }
        for (int l = 0; l < LOCI; l++) {
            int count = 0;
            for (int i = 0; i < n; i++) count += adults[i].genes[l];
            double p = (double)count / n;
            good += p / LOCI;
            diversity += 2 * p * (1 - p) / LOCI;
        }
    }
    free(adults), free(young);
    printf("good %.5f diversity %.5f seconds %.4f\n", good / runs, diversity / runs, cpu() - t);
}
