/* supply.rules in C. ./a.out [runs=100] [makers=5] */
#include "common.h"
enum { ORE, COAL, WOOD, STEEL, WHEEL, CART, GOODS };
enum { DAYS = 365, WEEK = 7 };
static const int CAPACITY[GOODS] = {26, 13, 22, 14, 10, 5};
static const int RECIPE[GOODS][GOODS] = {
    [STEEL] = {[ORE] = 2, [COAL] = 1},
    [WHEEL] = {[STEEL] = 1, [WOOD] = 1},
    [CART] = {[WHEEL] = 2, [STEEL] = 1, [WOOD] = 3},
};
typedef struct Order { struct Firm *buyer; int amount; struct Order *next; } Order;
typedef struct Firm {
    int product, backlog, stock[GOODS], on_order[GOODS];
    int due[WEEK][GOODS]; /* deliveries, by the day of the week on which they arrive */
    Order *first, *last;
} Firm;

static int least(int a, int b) { return a < b ? a : b; }

static int poisson(double mean) {
    int n = 0;
    for (double p = uniform(), limit = exp(-mean); p > limit; p *= uniform()) n++;
    return n;
}

static void receive(Firm *f, int day) {
    int *due = f->due[day % WEEK];
    for (int g = 0; g < GOODS; g++) f->stock[g] += due[g], f->on_order[g] -= due[g], due[g] = 0;
}

static void produce(Firm *f) {
    const int *recipe = RECIPE[f->product];
    int batch = CAPACITY[f->product];
    if (f->stock[f->product] >= 6 * batch || uniform() >= 0.95) return;
    for (int g = 0; g < GOODS; g++) if (recipe[g]) batch = least(batch, f->stock[g] / recipe[g]);
    for (int g = 0; g < GOODS; g++) f->stock[g] -= batch * recipe[g];
    f->stock[f->product] += batch;
}

/* The makers of a good lie together in `firms`. Ties between sellers go by chance. */
static void reorder(Firm *f, Firm *firms, int makers) {
    for (int g = 0; g < GOODS; g++) {
        int daily = CAPACITY[f->product] * RECIPE[f->product][g], best = 0, ties = 0;
        if (f->stock[g] + f->on_order[g] >= 6 * daily) continue;
        Firm *seller = NULL;
        for (Firm *s = firms + g * makers; s < firms + (g + 1) * makers; s++) {
            int behind = s->backlog - s->stock[g];
            if (!seller || behind < best) seller = s, best = behind, ties = 1;
            else if (behind == best && below(++ties) == 0) seller = s;
        }
        Order *order = malloc(sizeof *order);
        *order = (Order){f, 3 * daily, NULL};
        if (seller->first) seller->last->next = order; else seller->first = order;
        seller->last = order;
        seller->backlog += order->amount;
        f->on_order[g] += order->amount;
    }
}

static void drop_first(Firm *f) { Order *order = f->first; f->first = order->next; free(order); }

static void ship(Firm *f, int day) {
    for (; f->first && f->first->amount <= f->stock[f->product]; drop_first(f)) {
        int amount = f->first->amount;
        f->stock[f->product] -= amount;
        f->backlog -= amount;
        f->first->buyer->due[(day + 2 + below(5)) % WEEK][f->product] += amount;
    }
}

int main(int argc, char **argv) {
    long runs = ARG(1, 100), sold = 0, lost = 0;
    int makers = ARG(2, 5), n = makers * GOODS, turn[n];
    double t = cpu();
    Firm firms[n];
    for (long run = 1; run <= runs; run++) {
        seed_with(run);
        for (int i = 0; i < n; i++) firms[i] = (Firm){.product = i / makers}, turn[i] = i;
        for (int day = 1; day <= DAYS; day++) {
            for (int i = 0; i < n; i++) receive(&firms[i], day), produce(&firms[i]);
            for (int i = CART * makers; i < n; i++) {
                int wanted = poisson(4), taken = least(wanted, firms[i].stock[CART]);
                firms[i].stock[CART] -= taken;
                sold += taken;
                lost += wanted - taken;
            }
            for (int i = 0; i < n; i++) {
                int j = i + below(n - i), chosen = turn[j];
                turn[j] = turn[i], turn[i] = chosen;
                reorder(&firms[chosen], firms, makers);
            }
            for (int i = 0; i < n; i++) ship(&firms[i], day);
        }
        for (int i = 0; i < n; i++) while (firms[i].first) drop_first(&firms[i]);
    }
    printf("sold %.2f lost %.2f seconds %.4f\n", (double)sold / runs, (double)lost / runs,
           cpu() - t);
}
